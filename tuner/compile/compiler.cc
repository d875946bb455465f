#include "tuner/compile/compiler.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "proto/digest.h"
#include "tuner/compile/ptxas_log.h"
#include "tuner/process/pool.h"
#include "tuner/process/task.h"

namespace tctune::compile {
namespace {

constexpr size_t kLongestReason = 4000;
// For loading NVRTC alone, which a short limit on compile time must not prevent.
constexpr std::chrono::minutes kLoadingTime(2);

// The first errors are the useful ones.
std::string head_of(std::string log) {
  if (log.size() > kLongestReason) {
    size_t end = kLongestReason;
    while (end > 0 && (log[end] & 0xc0) == 0x80) --end;  // keeps a UTF-8 character whole
    log.replace(end, std::string::npos, "...");
  }
  log.erase(log.find_last_not_of(" \n") + 1);
  return log.empty() ? "the compiler failed without a message" : log;
}

std::string artifact_of(const v1::Bundle& bundle) {
  const v1::Versions& versions = bundle.manifest().versions();
  return sha256_hex(
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}",
                  sha256_hex(bundle.source().empty() ? bundle.ptx() : bundle.source()),
                  versions.generator(), versions.canonical_form(), versions.nvrtc(),
                  fmt::join(versions.nvrtc_flags(), " "), bundle.manifest().arch()));
}

void complete(v1::Bundle& bundle, v1::CompileReport& report) {
  if (!bundle.source().empty()) bundle.set_ptx(std::move(*report.mutable_ptx()));
  bundle.set_cubin(std::move(*report.mutable_cubin()));
  v1::Manifest& manifest = *bundle.mutable_manifest();
  const std::vector<v1::KernelResources> resources = parse_resources(report.log());
  manifest.mutable_resources()->Assign(resources.begin(), resources.end());
  v1::Versions& versions = *manifest.mutable_versions();
  versions.set_tctune(TCTUNE_VERSION);
  versions.set_nvrtc(report.nvrtc_version());
  *versions.mutable_nvrtc_flags() = report.flags();
  manifest.set_artifact(artifact_of(bundle));
}

v1::ChildRequest request_for(const v1::Bundle& bundle, v1::Numerics numerics) {
  v1::ChildRequest request;
  v1::CompileTask& task = *request.mutable_compile();
  task.set_arch(bundle.manifest().arch());
  task.set_fast_math(numerics == v1::NUMERICS_FAST);
  if (bundle.source().empty()) {
    task.set_ptx(bundle.ptx());
  } else {
    task.set_source(bundle.source());
  }
  return request;
}

// A whole model has many kernels, and each few of them get the full time.
process::Deadline deadline_for(const v1::Manifest& manifest, process::Deadline deadline) {
  constexpr int64_t kKernelsPerDeadline = 4;
  std::set<std::string_view> kernels;
  for (const v1::Launch& launch : manifest.launches()) kernels.insert(launch.kernel());
  if (deadline) *deadline *= std::max<int64_t>(1, std::ssize(kernels) / kKernelsPerDeadline);
  return deadline;
}

class PooledCompiler final : public Compiler {
 public:
  explicit PooledCompiler(const CompilerOptions& options)
      : deadline_(options.deadline.count() > 0 ? process::Deadline(options.deadline)
                                               : std::nullopt),
        memory_bytes_(options.memory_bytes),
        pool_(process::child_command(options.child_program, "nvrtc"),
              options.processes > 0 ? options.processes : process::core_count()) {}

  Compilation compile(v1::Bundle bundle, v1::Numerics numerics, std::stop_token stop) override {
    Compilation result = {.outcome = v1::OUTCOME_COMPILE_ERROR, .bundle = std::move(bundle)};
    if (result.bundle.source().empty() && result.bundle.ptx().empty()) {
      result.reason = "the bundle has neither CUDA source nor PTX";
    } else if (const std::string& arch = result.bundle.manifest().arch();
               !arch.starts_with("sm_")) {
      result.reason = fmt::format(R"(the manifest's arch is "{}", not one such as "sm_90")", arch);
    } else {
      build(result, numerics, stop);
    }
    return result;
  }

  NvrtcInfo nvrtc() override {
    const std::lock_guard lock(info_mutex_);
    if (info_.version.empty()) {
      v1::ChildRequest request;
      request.mutable_describe_nvrtc();
      const v1::ChildResponse answer = perform(request, kLoadingTime, {});
      info_ = {answer.nvrtc().version(), answer.nvrtc().path()};
    }
    return info_;
  }

  int concurrency() const override { return pool_.size(); }

 private:
  v1::ChildResponse attempt(const v1::ChildRequest& request, process::Deadline deadline,
                            const std::stop_token& stop) {
    const process::Pool::Lease child = pool_.acquire(stop);
    child->limit_memory(memory_bytes_);
    return process::perform(*child, request, {}, deadline, stop);
  }

  v1::ChildResponse perform(const v1::ChildRequest& request, process::Deadline deadline,
                            const std::stop_token& stop) {
    try {
      return attempt(request, deadline, stop);
    } catch (const process::ChildCrash& crash) {
      if (!crash.from_outside) throw;
      return attempt(request, deadline, stop);
    }
  }

  void build(Compilation& result, v1::Numerics numerics, const std::stop_token& stop) {
    try {
      v1::ChildResponse answer = perform(request_for(result.bundle, numerics),
                                         deadline_for(result.bundle.manifest(), deadline_), stop);
      v1::CompileReport& report = *answer.mutable_compiled();
      if (!report.succeeded()) {
        result.reason = head_of(report.log());
        return;
      }
      complete(result.bundle, report);
      result.outcome = v1::OUTCOME_OK;
      if (result.bundle.cubin().empty()) {
        result.reason = "neither ptxas nor nvJitLink was found, so registers are unknown";
      }
    } catch (const process::ChildTimeout& timeout) {
      result.outcome = v1::OUTCOME_TIMEOUT;
      result.reason = fmt::format("the compiler {}", timeout.what());
    } catch (const process::ChildCrash& crash) {
      result.reason = fmt::format("the compiler {}", crash.what());
    }
  }

  const process::Deadline deadline_;
  const int64_t memory_bytes_;
  process::Pool pool_;
  std::mutex info_mutex_;
  NvrtcInfo info_;
};

}  // namespace

std::unique_ptr<Compiler> make_compiler(const CompilerOptions& options) {
  return std::make_unique<PooledCompiler>(options);
}

}  // namespace tctune::compile
