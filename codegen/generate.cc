#include "codegen/generate.h"

#include <fmt/core.h>

#include <set>

#include "codegen/cuda/kernel_printer.h"
#include "codegen/cuda/lower.h"
#include "codegen/cuda/plan.h"
#include "codegen/ir/effort.h"
#include "codegen/ir/printer.h"
#include "codegen/ir/verify.h"
#include "codegen/schedule/arrangement.h"
#include "codegen/schedule/equal_stages.h"
#include "codegen/schedule/mapping_space.h"
#include "codegen/schedule/split_reduction.h"
#include "codegen/target.h"

namespace tctune::codegen {
namespace {

// Enough of the key that kernels of different problems can be linked into one program.
constexpr size_t kKeyDigitsInName = 8;

// Another call of a kernel, with the tensors that `names` gives.
ir::Kernel call_of(const ir::Kernel& kernel, const std::map<std::string, std::string>& names) {
  ir::Kernel call = kernel;
  call.body.clear();
  for (ir::Parameter& parameter : call.parameters) {
    const ir::BufferInfo& buffer = *parameter.buffer;
    const std::string whole = name_of_whole(buffer.name);
    parameter.buffer = ir::make_buffer(names.at(whole) + buffer.name.substr(whole.size()),
                                       buffer.type, buffer.space, buffer.shape);
  }
  return call;
}

// One for each launch; a kernel that is called again has its body only the first time. Appends each
// stage and pass to `dump`, unless that is null.
std::vector<ir::Kernel> build_kernels(const lang::Program& program, const v1::Target& target,
                                      const Arrangement& arrangement, std::string* dump) {
  const Machine machine = describe_machine(target, program.numerics);
  std::vector<ir::Kernel> kernels;
  const auto add_kernel = [&](const StageSpace& space) {
    const std::string name =
        fmt::format("tc_{}_{}", program.key.substr(0, kKeyDigitsInName), kernels.size());
    PassObserver observer;
    if (dump != nullptr) {
      *dump += fmt::format("== {}: stage\n{}\n", name, to_string(space.stage()));
      observer = [&](const std::string& pass, const ir::Block& body) {
        ir::verify(body);
        *dump += fmt::format("== {}: after {}\n{}\n", name, pass, ir::to_string(body));
        ir::limit_text(std::ssize(*dump));
      };
    }
    ScheduledStage scheduled = space.build_default();
    const int64_t parts = scheduled.nest.parts;
    kernels.push_back(lower(name, std::move(scheduled), machine, observer));
    return parts;
  };
  EqualStages equal_stages;
  std::vector<size_t> starts;  // each stage's first launch
  for (const StageSpace& space : arrangement.stages) {
    starts.push_back(kernels.size());
    if (const auto match = equal_stages.add(space.stage(), space.default_point())) {
      if (dump != nullptr) {
        *dump += fmt::format("== {} again: stage\n{}\n", kernels[starts[match->stage]].name,
                             to_string(space.stage()));
      }
      for (size_t launch = starts[match->stage]; launch < starts[match->stage + 1]; ++launch) {
        kernels.push_back(call_of(kernels[launch], match->names));
      }
    } else if (const int64_t parts = add_kernel(space); parts > 1) {
      add_kernel(StageSpace(second_pass(space.stage(), parts), machine, {{"split", 1}}));
    }
  }
  return kernels;
}

}  // namespace

Generated generate(const lang::Program& program, const v1::Target& target,
                   const v1::Options& options) {
  const ir::EffortLimit limit;
  const Arrangement arrangement = std::move(arrange(program, target, options, Wanted::kDefault)[0]);
  const std::vector<ir::Kernel> kernels = build_kernels(program, target, arrangement, nullptr);

  Generated generated;
  v1::Manifest& manifest = generated.manifest;
  manifest.set_format(1);
  manifest.set_name("tc_" + program.key.substr(0, kKeyDigitsInName));
  manifest.set_arch(architecture_of(target));
  manifest.set_target(target.name());
  manifest.set_key(program.key);
  manifest.mutable_versions()->set_generator(kGeneratorVersion);
  *manifest.mutable_options() = to_options(arrangement.default_point());
  plan_launches(program, kernels, generated);

  DeviceFunctions functions;
  std::string code;
  std::set<std::string> printed;
  for (const ir::Kernel& kernel : kernels) {
    if (!printed.insert(kernel.name).second) continue;
    code += (code.empty() ? "" : "\n") + print_kernel(kernel, functions);
    ir::limit_text(std::ssize(code));
  }
  generated.source = head_comment(program, manifest) + functions.definitions() + code;
  return generated;
}

std::string dump_stages(const lang::Program& program, const v1::Target& target,
                        const v1::Options& options) {
  const ir::EffortLimit limit;
  std::string dump;
  build_kernels(program, target, arrange(program, target, options, Wanted::kDefault)[0], &dump);
  return dump;
}

void apply_user_names(const lang::Program& program, v1::Manifest& manifest) {
  std::map<std::string, std::string> names;
  std::set<std::string> taken;
  for (const lang::Tensor& tensor : program.tensors) {
    if (tensor.role == lang::Role::kTemporary) continue;
    names[tensor.canonical_name] = tensor.name;
    taken.insert(tensor.name);
  }
  manifest.set_name(program.name);
  for (v1::PlanTensor& tensor : *manifest.mutable_tensors()) {
    const auto [entry, is_scratch] = names.emplace(tensor.name(), tensor.name());
    while (is_scratch && taken.contains(entry->second)) entry->second += "_";
    tensor.set_name(entry->second);
  }
  for (v1::Launch& launch : *manifest.mutable_launches()) {
    for (v1::Argument& argument : *launch.mutable_args()) {
      if (argument.has_tensor()) argument.set_tensor(names.at(argument.tensor()));
    }
  }
}

}  // namespace tctune::codegen
