#include "tuner/emulator/decode/builder.h"

#include <cxxabi.h>

#include <algorithm>
#include <charconv>

namespace tctune::emulator {
namespace {

constexpr uint32_t kMaxFrameBytes = 512 << 10;
constexpr uint32_t kMaxStaticSharedBytes = 256 << 10;
// The dynamic array comes first, since its address is needed before all static ones are known.
// A launch's limit on its size leaves a gap above it.
constexpr uint32_t kDynamicSharedAddress = 1024;
constexpr uint32_t kStaticSharedAddress = 260 << 10;
// Gaps turn an overrun from one array into the next into a fault.
constexpr uint32_t kSharedGap = 1024;

// A variable's name in the CUDA source, without the function that it is in.
std::string source_name(std::string_view symbol) {
  std::string name(symbol);
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
  if (plain) name = plain.get();
  return name.substr(name.rfind(':') + 1);
}

}  // namespace

Builder::Builder(const Symbols& globals, KernelInfo& info, bool portable)
    : globals_(globals), info_(info), portable_(portable), shared_top_(kStaticSharedAddress) {
  add_node();
  carry_ = add_register(Storage::kNarrow);
}

void Builder::open_scope(bool of_function) {
  scopes_.push_back({.of_function = of_function, .frame_start = frame_top_});
}

void Builder::close_scope() {
  frame_top_ = scopes_.back().frame_start;
  scopes_.pop_back();
}

void Builder::declare(const ptx::Variable& variable) {
  if (variable.space == Space::kRegister && variable.range > 0) {
    scopes_.back().ranges[variable.name] = &variable;
  } else if (variable.space == Space::kRegister) {
    define(variable.name, {.index = add_register(storage_of(variable.type))});
  } else if (variable.space == Space::kShared) {
    define(variable.name,
           {.kind = Symbol::kVariable, .space = Space::kShared, .shared = &variable});
  } else if (variable.space == Space::kLocal || variable.space == Space::kParam) {
    const uint64_t address = round_up(frame_top_, variable.alignment);
    if (address + variable.bytes > kMaxFrameBytes) {
      ptx::throw_malformed(variable.line, "a thread has over 512 KiB of local memory");
    }
    frame_top_ = address + variable.bytes;
    graph_.frame_bytes = std::max(graph_.frame_bytes, frame_top_);
    if (variable.space == Space::kLocal)
      info_.local_bytes = std::max(info_.local_bytes, frame_top_);
    define(variable.name, {.kind = Symbol::kVariable, .space = Space::kLocal, .address = address});
  } else if (!globals_.contains(variable.name)) {
    ptx::throw_unsupported(variable.line, "global variables inside a function");
  }
}

void Builder::define(std::string_view name, const Symbol& symbol) {
  scopes_.back().symbols[name] = symbol;
}

std::optional<Symbol> Builder::find(std::string_view name) {
  std::optional<Symbol> symbol;
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    symbol = find_in(*scope, name);
    if (symbol || scope->of_function) break;
  }
  if (!symbol && globals_.contains(name)) symbol = globals_.at(name);
  if (symbol && symbol->shared != nullptr) symbol->address = place_shared(*symbol->shared);
  return symbol;
}

std::optional<Symbol> Builder::find_in(Scope& scope, std::string_view name) {
  if (const auto found = scope.symbols.find(name); found != scope.symbols.end())
    return found->second;
  // The registers of a range come to be as they are mentioned.
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  const auto range = scope.ranges.find(name.substr(0, digits));
  uint32_t number = kNoValue;
  std::from_chars(name.data() + digits, name.data() + name.size(), number);
  if (range == scope.ranges.end() || number >= range->second->range) return std::nullopt;
  return scope.symbols[name] = {.index = add_register(storage_of(range->second->type))};
}

uint32_t Builder::place_shared(const ptx::Variable& variable) {
  if (variable.bytes == 0) {
    dynamic_name_ = source_name(variable.name);
    return kDynamicSharedAddress;
  }
  const auto [entry, is_new] = shared_addresses_.try_emplace(&variable);
  if (!is_new) return entry->second;
  const uint64_t total = round_up(info_.static_shared_bytes, variable.alignment) + variable.bytes;
  if (total > kMaxStaticSharedBytes) {
    ptx::throw_malformed(variable.line, "a kernel has over 256 KiB of static shared memory");
  }
  info_.static_shared_bytes = total;
  // An array keeps the alignment and the banks that it would have without the gaps.
  const uint32_t packed = total - variable.bytes;
  entry->second = round_up(shared_top_, std::max(kSharedGap, variable.alignment)) + kSharedGap +
                  packed % kSharedGap;
  entry->second = round_up(entry->second, variable.alignment);
  shared_top_ = entry->second + variable.bytes;
  graph_.shared_arrays.push_back(
      {source_name(variable.name), entry->second, static_cast<uint32_t>(variable.bytes)});
  return entry->second;
}

Value Builder::add_register(Storage storage) {
  graph_.values.push_back({.storage = storage});
  return graph_.values.size() - 1;
}

Value Builder::constant(uint64_t bits, Storage storage) {
  if (storage != Storage::kWide) bits = static_cast<uint32_t>(bits);
  const auto [entry, is_new] = constants_.try_emplace({bits, storage}, graph_.values.size());
  if (is_new) graph_.values.push_back({storage, true, bits});
  return entry->second;
}

uint32_t Builder::add_node() {
  graph_.nodes.emplace_back();
  return graph_.nodes.size() - 1;
}

void Builder::leave(Exit exit, std::vector<uint32_t> successors, uint32_t next, int line) {
  node().exit = exit;
  node().successors = std::move(successors);
  node().line = line;
  current_ = next;
}

void Builder::fall_through(Exit exit, int line) {
  const uint32_t next = add_node();
  leave(exit, {next}, next, line);
}

Graph Builder::finish() {
  graph_.shared_arrays.insert(graph_.shared_arrays.begin(), {dynamic_name_, kDynamicSharedAddress});
  return std::move(graph_);
}

}  // namespace tctune::emulator
