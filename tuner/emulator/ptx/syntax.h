#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/emulator/ptx/type.h"
#include "tuner/emulator/statistics.h"

// PTX as it was written. Every string_view points into the parsed text.
namespace tctune::emulator::ptx {

struct Operand {
  enum Kind : uint8_t {
    kName,     // name + value
    kInteger,  // value
    kFloat32,  // the bits, in value
    kFloat64,
    kAddress,  // [name + value], where the name may be empty
    kVector,   // {elements}
    kList,     // (elements)
    kPair,     // elements[0]|elements[1]
  };
  Kind kind = kName;
  bool negated = false;  // !name
  bool generic = false;  // generic(name), in an initialiser
  std::string_view name;
  uint64_t value = 0;
  std::vector<Operand> elements;
};

struct Variable {
  int line = 0;
  Space space = Space::kRegister;
  Type type = Type::kB8;
  std::string_view name;
  uint32_t range = 0;  // name<range> declares name0, name1, ...
  uint64_t bytes = 0;  // 0 for an array of unstated size
  uint32_t alignment = 1;
  std::vector<Operand> initial;
};

struct Statement {
  enum Kind : uint8_t { kInstruction, kLabel, kTargets, kDeclaration, kScope };
  Kind kind = kInstruction;
  int line = 0;
  std::string_view name;  // the opcode or the label
  std::vector<std::string_view> modifiers;
  std::optional<Operand> guard;
  std::vector<Operand> operands;  // also the labels of .branchtargets
  std::vector<Variable> variables;
  std::vector<Statement> body;
};

struct Function {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::optional<Dim3> max_threads;
  std::optional<Dim3> required_threads;
  std::vector<Statement> body;
};

struct File {
  int compute_capability = 0;
  std::vector<Variable> variables;
  std::vector<Function> functions;  // those with a body
};

// Throws Fault.
File parse(std::string_view text);

// The bits of a literal when it is used as `type`.
uint64_t literal_bits(const Operand& literal, Type type);

[[noreturn]] void throw_malformed(int line, const std::string& what);
[[noreturn]] void throw_unsupported(int line, const std::string& what);

}  // namespace tctune::emulator::ptx
