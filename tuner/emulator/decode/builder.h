#pragma once

#include <deque>
#include <map>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tuner/emulator/decode/graph.h"
#include "tuner/emulator/ptx/syntax.h"

namespace tctune::emulator {

// What a name stands for.
struct Symbol {
  enum Kind : uint8_t { kRegister, kVariable, kLabel, kTargets };
  Kind kind = kRegister;
  uint32_t index = 0;  // a register's value or a label's node
  Space space = Space::kRegister;
  uint64_t address = 0;  // of a variable, within its space
  uint32_t bytes = 0;
  const ptx::Variable* shared = nullptr;  // a shared variable gets its address when first used
  const ptx::Statement* targets = nullptr;
};

using Symbols = std::unordered_map<std::string_view, Symbol>;

// A graph under construction, with the names in scope.
class Builder {
 public:
  // `globals` holds the module's variables, and must outlive the builder.
  Builder(const Symbols& globals, KernelInfo& info, bool portable);

  // A function's scope hides those of its callers. Closing a scope frees its local memory.
  void open_scope(bool of_function);
  void close_scope();
  void declare(const ptx::Variable& variable);
  void define(std::string_view name, const Symbol& symbol);
  std::optional<Symbol> find(std::string_view name);

  Value add_register(Storage storage);
  Value constant(uint64_t bits, Storage storage);
  const ValueInfo& value(Value value) const { return graph_.values[value]; }
  // The flag of add.cc and its kin.
  Value carry() const { return carry_; }

  uint32_t add_node();
  Node& node() { return graph_.nodes[current_]; }
  // Ends the current node, and goes on in `next`.
  void leave(Exit exit, std::vector<uint32_t> successors, uint32_t next, int line);
  // The same, with a new node as the one successor.
  void fall_through(Exit exit, int line);

  bool portable() const { return portable_; }
  const KernelInfo& info() const { return info_; }
  Graph finish();

 private:
  struct Scope {
    Symbols symbols;
    std::unordered_map<std::string_view, const ptx::Variable*> ranges;
    bool of_function = false;
    uint32_t frame_start = 0;
  };

  std::optional<Symbol> find_in(Scope& scope, std::string_view name);
  uint32_t place_shared(const ptx::Variable& variable);

  const Symbols& globals_;
  KernelInfo& info_;
  bool portable_;
  Graph graph_;
  uint32_t current_ = 0;
  Value carry_ = 0;
  std::deque<Scope> scopes_;
  uint32_t frame_top_ = 0;
  std::map<std::pair<uint64_t, Storage>, Value> constants_;
  std::unordered_map<const ptx::Variable*, uint32_t> shared_addresses_;
  uint32_t shared_top_ = 0;
  std::string dynamic_name_ = "dynamic shared memory";
};

// Decodes a kernel and all that it calls, and completes `info`. Throws Fault.
Graph build_graph(const ptx::File& file, const ptx::Function& kernel, const Symbols& globals,
                  KernelInfo& info, bool portable);

}  // namespace tctune::emulator
