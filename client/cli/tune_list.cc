// `tctune tune kernels.toml`
#include <fmt/format.h>
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>

#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/following.h"
#include "client/cli/format.h"
#include "client/cli/kernel_folder.h"
#include "client/cli/kernel_list.h"
#include "client/cli/lockfile.h"
#include "client/cli/reports.h"
#include "client/cli/requests.h"
#include "client/cpp/output_folder.h"

namespace tctune::cli {
namespace {

namespace fs = std::filesystem;

// Whether they ask for the same search, given the same problem.
bool asks_the_same(v1::StartJobRequest left, v1::StartJobRequest right) {
  left.clear_problem();
  right.clear_problem();
  return google::protobuf::util::MessageDifferencer::Equivalent(left, right);
}

struct Task {
  ListEntry entry;
  bool stays_locked = false;  // the lockfile already has what the entry asks for
  v1::ListedKernel report;
};

class ListTuning {
 public:
  // Reads the files, and touches no service.
  explicit ListTuning(const Arguments& arguments)
      : arguments_(arguments), lock_path_(lockfile_of(arguments.path)) {
    if (arguments.device) device_ = device_of(arguments);
    std::vector<std::string> names;
    for (ListEntry& entry : read_kernel_list(arguments.path)) {
      names.push_back(entry.name);
      tasks_.push_back({std::move(entry)});
    }
    client::check_file_destination(lock_path_);
    if (fs::exists(lock_path_)) earlier_ = read_lockfile(lock_path_);
    if (arguments.out) out_.emplace(arguments, names);
  }

  ExitStatus run(const Service& service) {
    std::vector<std::string> errors;
    for (Task& task : tasks_) {
      try {
        check(service, task);
      } catch (const InputError& error) {
        if (std::ranges::count(errors, error.what()) == 0) errors.emplace_back(error.what());
      }
    }
    if (!errors.empty()) throw InputError(fmt::to_string(fmt::join(errors, "\n")));

    for (Task& task : tasks_) {
      attempt(service, task);
      save();
    }
    return conclude();
  }

 private:
  v1::StartJobRequest request_of(const Task& task) const {
    v1::StartJobRequest request = task.entry.request;
    if (device_) request.set_device(*device_);
    return request;
  }

  // Asks for a little more each time, so that a refusal points at one key.
  void check(const Service& service, Task& task) {
    const ListEntry& entry = task.entry;
    std::string key = entry.lines.contains("def") ? "def" : "program";
    try {
      v1::InspectRequest look;
      *look.mutable_problem() = entry.request.problem();
      look.mutable_problem()->set_filename(
          as_utf8(lock_path_.parent_path() / entry.request.problem().filename()));
      look.set_signature_only(true);
      service->inspect(look, service.stop());
      key = "sizes";
      look.set_signature_only(false);
      find_earlier_lock(task, service->inspect(look, service.stop()).key());
      if (task.stays_locked) return;  // so this machine need not have its device
      key = "targets";
      look.set_target(entry.request.target());
      service->inspect(look, service.stop());
      key = "kernel";
      service->plan_job(request_of(task), service.stop());
    } catch (const InputError& error) {
      const bool is_in_program =
          std::string_view(error.what()).find(": error: ") != std::string::npos;
      if (key == "kernel") key = find_refused_key(service, task);
      throw InputError(entry.error_at(is_in_program ? "program" : key, error.what()));
    } catch (const client::LimitError& error) {
      throw std::runtime_error(entry.error_at(entry.name, error.what()));
    }
  }

  // The first key without which the job would be accepted.
  std::string find_refused_key(const Service& service, const Task& task) const {
    v1::StartJobRequest request = request_of(task);
    const auto is_accepted = [&] {
      try {
        service->plan_job(request, service.stop());
        return true;
      } catch (const InputError&) {
        return false;
      }
    };
    request.clear_keep();
    if (is_accepted()) return "keep";
    request.clear_seconds();
    if (is_accepted()) return "time";
    request.clear_options();
    if (is_accepted()) return "options";
    request.set_device(v1::DEVICE_KIND_EMULATOR);
    return is_accepted() ? "device" : "sizes";
  }

  // A kernel keeps its artifact when it or its program is renamed. Any other keeps what was locked
  // under its name until it has something new.
  void find_earlier_lock(Task& task, const std::string& key) {
    const std::string& name = task.entry.name;
    for (const v1::LockedKernel& kernel : earlier_.kernels()) {
      const bool is_same =
          kernel.recipe().key() == key && asks_the_same(kernel.request(), task.entry.request);
      const bool has_name = kernel.name() == name;
      if (task.stays_locked ? !(is_same && has_name) : !is_same && !has_name) continue;
      task.stays_locked = is_same;
      locked_[name] = kernel;
      locked_[name].set_name(name);
    }
    if (arguments_.refresh) task.stays_locked = false;
  }

  void attempt(const Service& service, Task& task) {
    task.report.set_name(task.entry.name);
    task.report.set_state("skipped");
    if (service.stop().stop_requested() || server_is_gone_) return;
    try {
      task.stays_locked ? keep_lock(service, task) : tune_and_lock(service, task);
    } catch (const CancelledError&) {
      return;
    } catch (const std::runtime_error& error) {
      // It has been waited for once, and each further kernel would wait as long.
      server_is_gone_ = dynamic_cast<const client::UnavailableError*>(&error) != nullptr;
      task.report.set_state("failed");
      task.report.set_error(as_utf8(error.what()));
      note(task.entry.error_at(task.entry.name, error.what()));
    }
  }

  void keep_lock(const Service& service, Task& task) {
    v1::FetchLockedRequest request;
    *request.mutable_problem() = task.entry.request.problem();
    *request.mutable_recipe() = locked_.at(task.entry.name).recipe();
    try {
      record(task, request.recipe(), service->fetch_locked(request, service.stop()).bundle());
    } catch (const NotFoundError& error) {
      throw NotFoundError(fmt::format("{}; --refresh locks a new one", error.what()));
    }
    task.report.set_state("unchanged");
  }

  void tune_and_lock(const Service& service, Task& task) {
    const v1::PlanJobResponse plan = service->plan_job(request_of(task), service.stop());
    v1::StartJobRequest request = plan.has_remaining() ? plan.remaining() : request_of(task);
    if (!plan.has_remaining()) {
      request.clear_trials();
      request.clear_seconds();
    }
    // With no limits, a job that refreshes would not search.
    request.set_refresh(arguments_.refresh &&
                        (!plan.has_remaining() || request.has_trials() || request.has_seconds()));
    const bool needs_job = plan.has_remaining() || request.refresh();
    const v1::Result best = needs_job ? search(service, task, request) : plan.best();
    warn(best.check().warning());

    v1::LockKernelRequest lock;
    *lock.mutable_problem() = request.problem();
    lock.set_trial(best.trial());
    const v1::LockKernelResponse locked = service->lock_kernel(lock, service.stop());
    record(task, locked.recipe(), locked.bundle());
    task.report.set_state(needs_job ? "tuned" : "locked");
  }

  // A job that was stopped keeps its trials for the next run, but its best is not locked.
  v1::Result search(const Service& service, Task& task, const v1::StartJobRequest& request) const {
    note(fmt::format("[{}/{}] {}", &task - tasks_.data() + 1, tasks_.size(), task.entry.name));
    const v1::Job job = run_job(service, request, FullQueue::kWait);
    task.report.set_trials_run(job.trials_run());
    if (service.stop().stop_requested()) throw CancelledError();
    require_result(job);
    if (job.state() != v1::JOB_STATE_SUCCEEDED) throw std::runtime_error("its job was cancelled");
    return job.best();
  }

  void record(const Task& task, const v1::Recipe& recipe, const v1::Bundle& bundle) {
    const ListEntry& entry = task.entry;
    v1::LockedKernel kernel = locked_kernel(entry.name, entry.request, recipe, bundle);
    if (const auto file = find_differing_file(kernel, bundle)) {
      throw std::runtime_error(
          fmt::format("the server sent another {} than the locked one", *file));
    }
    locked_[entry.name] = std::move(kernel);
    bundles_[entry.name] = bundle;
  }

  void save() const {
    v1::Lockfile lockfile;
    lockfile.set_format(kLockfileFormat);
    for (const auto& [name, kernel] : locked_) *lockfile.add_kernels() = kernel;
    if (!locked_.empty()) write_lockfile(lockfile, lock_path_);
  }

  ExitStatus conclude() {
    v1::TuneListReport report;
    report.set_lockfile(as_utf8(lock_path_));
    Table table("<<><<");
    table.add_row({"kernel", "state", "new trials", "locked time", "artifact"});
    for (const Task& task : tasks_) {
      v1::ListedKernel& kernel = *report.add_kernels() = task.report;
      std::vector<std::string> row = {kernel.name(), kernel.state(),
                                      std::to_string(kernel.trials_run())};
      if (locked_.contains(kernel.name())) {
        const v1::Recipe& recipe = locked_.at(kernel.name()).recipe();
        kernel.set_artifact(recipe.artifact());
        *kernel.mutable_timing() = recipe.timing();
        row.insert(row.end(), {describe_time(recipe.timing()), recipe.artifact().substr(0, 12)});
      }
      table.add_row(std::move(row));
    }
    print_result(arguments_, report, table.to_string());
    if (const size_t missing = tasks_.size() - bundles_.size(); missing > 0) {
      throw std::runtime_error(fmt::format(
          "{} of {} not done{}; running it again takes up only those", missing,
          plural(std::ssize(tasks_), "kernel"), out_ ? ", so nothing was written to --out" : ""));
    }
    const std::string written = out_ ? "\n" + out_->write(bundles_) : "";
    if (!arguments_.json) print(fmt::format("Locked in {}\n{}", lock_path_.string(), written));
    return ExitStatus::kDone;
  }

  const Arguments& arguments_;
  const fs::path lock_path_;
  std::optional<v1::DeviceKind> device_;
  std::optional<KernelFolder> out_;
  std::vector<Task> tasks_;
  bool server_is_gone_ = false;
  v1::Lockfile earlier_;
  std::map<std::string, v1::LockedKernel> locked_;  // by name: the lockfile as it stands
  std::map<std::string, v1::Bundle> bundles_;       // of the kernels that are done
};

}  // namespace

ExitStatus tune_list(const Arguments& arguments) {
  refuse_flags_of_one_kernel(arguments, "is a key of the list, so it cannot be a flag as well");
  if (arguments.detach)
    throw InputError("a list takes no --detach: it waits to write its lockfile");
  if (arguments.request_id)
    throw InputError("a list takes no --request-id: it is safe to repeat as it is");
  if (arguments.trace) {
    throw InputError("a list takes no --trace; `tctune watch JOB --trace FILE` writes one job's");
  }
  ListTuning tuning(arguments);
  return tuning.run(Service(arguments, Reconnect::kYes));
}

}  // namespace tctune::cli
