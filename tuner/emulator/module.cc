#include <algorithm>
#include <cstring>

#include "tuner/emulator/decode/builder.h"
#include "tuner/emulator/emulator.h"
#include "tuner/emulator/program.h"

namespace tctune::emulator {
namespace {

constexpr uint64_t kGapBetweenGlobals = 1 << 20;
constexpr uint64_t kMaxGlobalBytes = uint64_t{1} << 32;
constexpr uint64_t kMaxParameterBytes = 32764;

bool has_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi2");
}

Symbols place_globals(const ptx::File& file, uint64_t address, Program& program) {
  Symbols symbols;
  uint64_t total = 0;
  for (const ptx::Variable& variable : file.variables) {
    Symbol& symbol = symbols[variable.name] = {.kind = Symbol::kVariable, .space = variable.space};
    if (variable.space == Space::kShared) {
      symbol.shared = &variable;
      continue;
    }
    if (variable.space != Space::kGlobal && variable.space != Space::kConst) {
      ptx::throw_unsupported(variable.line, "this state space outside a function");
    }
    if (total += variable.bytes; total > kMaxGlobalBytes) {
      ptx::throw_unsupported(variable.line, "over 4 GiB of variables");
    }
    symbol.address = address += kGapBetweenGlobals;
    symbol.index = program.globals.size();
    program.globals.push_back(
        {std::string(variable.name), address, program.global_bytes.emplace_back(variable.bytes),
         variable.space == Space::kConst ? Access::kReadOnly : Access::kWritable});
    address = round_up(address + variable.bytes, kGapBetweenGlobals);
  }
  return symbols;
}

void initialise(const ptx::Variable& variable, const Symbols& symbols, std::span<std::byte> bytes) {
  const uint32_t size = bytes_of(variable.type);
  if (variable.initial.size() * size > bytes.size()) {
    ptx::throw_malformed(variable.line, "too many values for " + std::string(variable.name));
  }
  for (const ptx::Operand& value : variable.initial) {
    uint64_t bits = ptx::literal_bits(value, variable.type);
    if (value.kind == ptx::Operand::kName) {
      if (!symbols.contains(value.name)) ptx::throw_unsupported(variable.line, "function pointers");
      bits = symbols.at(value.name).address + value.value;
    }
    std::memcpy(bytes.data(), &bits, size);
    bytes = bytes.subspan(size);
  }
}

KernelInfo describe(const ptx::Function& kernel) {
  KernelInfo info{.name = std::string(kernel.name), .required_block = kernel.required_threads};
  for (const ptx::Variable& parameter : kernel.parameters) {
    const uint64_t offset = round_up(info.parameter_bytes, parameter.alignment);
    if (offset + parameter.bytes > kMaxParameterBytes) {
      ptx::throw_malformed(parameter.line, "a kernel has over 32764 bytes of parameters");
    }
    info.parameters.push_back(
        {static_cast<uint32_t>(offset), static_cast<uint32_t>(parameter.bytes)});
    info.parameter_bytes = offset + parameter.bytes;
  }
  for (const std::optional<Dim3>& bound : {kernel.max_threads, kernel.required_threads}) {
    if (bound) info.max_threads = std::min<int64_t>(info.max_threads, bound->count());
  }
  return info;
}

}  // namespace

Module::Module(std::string_view ptx, const ModuleOptions& options)
    : program_(std::make_unique<Program>()) {
  Program& program = *program_;
  program.text = ptx;
  const ptx::File file = ptx::parse(program.text);
  program.compute_capability = file.compute_capability;
  const Symbols globals = place_globals(file, options.globals_address, program);
  for (const ptx::Variable& variable : file.variables) {
    const Symbol& symbol = globals.at(variable.name);
    if (symbol.shared == nullptr)
      initialise(variable, globals, program.globals[symbol.index].bytes);
  }
  for (const ptx::Function& function : file.functions) {
    if (!function.is_kernel) continue;
    KernelInfo& info = program.infos.emplace_back(describe(function));
    Graph graph = build_graph(file, function, globals, info, options.portable || !has_avx2());
    order_nodes(graph);
    analyse_uses(graph);
    program.kernels.push_back(assemble(graph, allocate_rows(graph)));
  }
}

Module::Module(Module&&) noexcept = default;
Module& Module::operator=(Module&&) noexcept = default;
Module::~Module() = default;

int Module::compute_capability() const { return program_->compute_capability; }
const std::vector<KernelInfo>& Module::kernels() const { return program_->infos; }
const std::vector<Buffer>& Module::globals() const { return program_->globals; }

const KernelInfo* Module::find_kernel(std::string_view name) const {
  const auto found = std::ranges::find(program_->infos, name, &KernelInfo::name);
  return found == program_->infos.end() ? nullptr : &*found;
}

}  // namespace tctune::emulator
