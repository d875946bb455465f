#include "server/examine.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/lang/front_end.h"
#include "tuner/debug/launches.h"
#include "tuner/debug/statements.h"
#include "tuner/measure/exposed.h"

namespace tctune::server {
namespace {

using debug::Tensors;

class Examination {
 public:
  Examination(const RunSubject& subject, const Tensors& inputs, const RunExtras& extras,
              Phases phases, v1::RunResponse& response, const std::stop_token& stop)
      : subject_(subject),
        inputs_(inputs),
        extras_(extras),
        phases_(std::move(phases)),
        response_(response),
        stop_(stop) {}

  void run() {
    const bool looks_inside = extras_.check || extras_.intermediates;
    // The reference fuses nothing, so one run of it serves both ends.
    if (subject_.device != nullptr || !looks_inside) compute_outputs();
    if (!looks_inside && !extras_.trace) return;
    if (subject_.problem == nullptr) {
      if (looks_inside) examine_launches();
      if (extras_.trace) trace_launches();
    } else {
      const lang::Program program = lang::analyze(*subject_.problem);
      const debug::Listing listing(*subject_.problem, program);
      if (looks_inside) examine_statements(listing);
      if (extras_.trace && subject_.device != nullptr) {
        trace_launches();
        name_statements(listing);
      }
    }
    if (!extras_.trace) return;
    response_.mutable_trace()->mutable_phases()->Assign(phases_.begin(), phases_.end());
  }

 private:
  void compute_outputs() {
    const PhaseTimer timer(phases_, "run");
    Tensors outputs = subject_.device == nullptr
                          ? measure::run_on_cpu(*subject_.problem, inputs_, stop_)
                          : subject_.device->run(*subject_.bundle, inputs_, stop_);
    for (v1::TensorData& output : outputs) *response_.add_outputs() = std::move(output);
  }

  // What every statement writes, in the order of the program's tensors.
  Tensors compute_everything(const lang::Program& program) {
    if (subject_.device == nullptr) {
      const PhaseTimer timer(phases_, "run");
      return measure::run_exposed_on_cpu(*subject_.problem, inputs_, stop_);
    }
    PhaseTimer timer(phases_, "compile unfused");
    const lang::Program exposed = measure::with_temporaries_exposed(program);
    v1::Bundle bundle = subject_.compile(exposed);
    codegen::apply_user_names(exposed, *bundle.mutable_manifest());
    timer.next("run unfused");
    return subject_.device->run(bundle, inputs_, stop_);
  }

  void examine_statements(const debug::Listing& listing) {
    const lang::Program& program = listing.program();
    Tensors written = compute_everything(program);
    const size_t first_written = inputs_.size();
    if (extras_.check) {
      debug::Contents contents;
      for (const lang::Tensor& input : std::span(program.tensors).first(first_written)) {
        contents.push_back(std::ranges::find(inputs_, input.name, &v1::TensorData::name)->data());
      }
      for (const v1::TensorData& tensor : written) contents.push_back(tensor.data());
      const PhaseTimer timer(phases_, "check");
      *response_.mutable_check() = debug::check_statements(listing, contents, stop_);
      if (response_.check().passed()) check_kernels(program, contents);
    }
    for (int tensor = static_cast<int>(first_written); tensor < std::ssize(program.tensors);
         ++tensor) {
      v1::TensorData& data = written[tensor - first_written];
      data.set_name(listing.name_of(tensor));
      if (program.tensors[tensor].role == lang::Role::kOutput) {
        if (subject_.device == nullptr) *response_.add_outputs() = std::move(data);
      } else if (extras_.intermediates && listing.is_result(tensor)) {
        *response_.add_intermediates() = std::move(data);
      }
    }
    if (!extras_.intermediates) return;
    for (const v1::SourceStatement& unused : listing.unused_statements()) {
      response_.add_warnings(
          fmt::format("{}:{}: warning: no output needs this statement, so it has no intermediate",
                      unused.filename(), unused.line()));
    }
  }

  // The outputs come from other kernels than the statements' values do: tuned ones, or edited ones.
  void check_kernels(const lang::Program& program, const debug::Contents& contents) {
    for (int position = 0; position < response_.outputs_size(); ++position) {
      const v1::TensorData& output = response_.outputs(position);
      const auto tensor = std::ranges::find(program.tensors, output.name(), &lang::Tensor::name);
      std::optional<v1::Finding> failure =
          debug::find_unexpected(output, contents[tensor - program.tensors.begin()]);
      if (!failure) continue;
      v1::RunCheck by_launch = follow_launches(/*keep_intermediates=*/false).check;
      if (by_launch.failure().cause() == v1::FINDING_CAUSE_KERNEL) failure = by_launch.failure();
      failure->mutable_message()->append(
          "\n  the statements do not, when they run unfused under the default mapping");
      response_.mutable_check()->set_passed(false);
      *response_.mutable_check()->mutable_failure() = *std::move(failure);
      return;
    }
  }

  debug::LaunchReport follow_launches(bool keep_intermediates) const {
    const auto run = [&](const v1::Bundle& start) {
      return subject_.device->run(start, inputs_, stop_);
    };
    return debug::check_launches(*subject_.bundle, inputs_, run, keep_intermediates);
  }

  void examine_launches() {
    const PhaseTimer timer(phases_, "run launch by launch");
    debug::LaunchReport report = follow_launches(extras_.intermediates);
    if (extras_.check) *response_.mutable_check() = std::move(report.check);
    for (v1::TensorData& tensor : report.intermediates) {
      *response_.add_intermediates() = std::move(tensor);
    }
  }

  void trace_launches() {
    const PhaseTimer timer(phases_, "profile");
    v1::Profile profile;
    try {
      profile = subject_.device->profile(*subject_.bundle, stop_);
      *response_.mutable_trace()->mutable_timing() = profile.timing();
    } catch (const CancelledError&) {
      throw;
    } catch (const std::runtime_error& error) {
      // A kernel that was written by hand may well need inputs that are not random.
      response_.add_warnings(
          fmt::format("warning: the launches could not be timed on random inputs: {}",
                      lang::decode_source(error.what())));
    }
    const v1::Manifest& manifest = subject_.bundle->manifest();
    for (int position = 0; position < manifest.launches_size(); ++position) {
      const v1::Launch& launch = manifest.launches(position);
      v1::TracedLaunch& traced = *response_.mutable_trace()->add_launches();
      traced.set_kernel(launch.kernel());
      *traced.mutable_grid() = launch.grid();
      *traced.mutable_block() = launch.block();
      traced.mutable_grid()->Resize(3, 1);
      traced.mutable_block()->Resize(3, 1);
      if (position < profile.launches_size())
        traced.set_time_us(profile.launches(position).time_us());
    }
  }

  // A bundle does not say what its launches compute, so its mapping is generated again.
  void name_statements(const debug::Listing& listing) {
    const v1::Manifest& manifest = subject_.bundle->manifest();
    codegen::Generated generated;
    try {
      generated = codegen::generate(listing.program(), subject_.device->info().target(),
                                    manifest.options());
    } catch (const InputError&) {
      return;  // they were made for another target
    }
    if (generated.manifest.launches_size() != manifest.launches_size()) return;
    const auto statements = listing.statements_by_launch(generated.results);
    for (int position = 0; position < manifest.launches_size(); ++position) {
      v1::TracedLaunch& traced = *response_.mutable_trace()->mutable_launches(position);
      if (traced.kernel() != generated.manifest.launches(position).kernel()) continue;
      traced.mutable_statements()->Assign(statements[position].begin(), statements[position].end());
    }
  }

  const RunSubject& subject_;
  const Tensors& inputs_;
  const RunExtras extras_;
  Phases phases_;
  v1::RunResponse& response_;
  const std::stop_token& stop_;
};

}  // namespace

void run_and_examine(const RunSubject& subject, const std::vector<v1::TensorData>& inputs,
                     const RunExtras& extras, Phases phases, v1::RunResponse& response,
                     const std::stop_token& stop) {
  Examination(subject, inputs, extras, std::move(phases), response, stop).run();
}

int64_t tensor_bytes_of_run(const lang::Program& program, const RunExtras& extras) {
  if (!extras.check && !extras.intermediates) return lang::costs_of(program).peak_bytes;
  int64_t bytes = 0;  // the front end's limits keep it from overflowing
  for (const lang::Tensor& tensor : program.tensors) {
    const int copies = tensor.role == lang::Role::kOutput ? 2 : 1;
    bytes += copies * element_count(tensor.shape) * byte_size(tensor.type);
  }
  return bytes;
}

}  // namespace tctune::server
