#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/lang/program.h"
#include "proto/error.h"

namespace tctune::v1 {
class Problem;
}

// From TC text to a checked Program. Every function here is pure and thread-safe, and reports bad
// input as an InputError.
namespace tctune::lang {

// Raise this whenever the same definition gets another canonical source or another Program.
inline constexpr int kCanonicalFormVersion = 1;

// An error at a place in the text. what() is "file:line:column: error: ..." with the likely mend,
// then the source line and a caret.
class SourceError : public InputError {
 public:
  SourceError(const std::string& message, int line, int column)
      : InputError(message), line_(line), column_(column) {}

  // Both count from 1, and the column counts characters.
  int line() const { return line_; }
  int column() const { return column_; }

 private:
  int line_;
  int column_;
};

using Sizes = std::map<std::string, int64_t>;

// The fields of a v1::Problem, for callers that need no Protobuf.
struct PlainProblem {
  std::string source;
  Sizes sizes;
  std::string filename;
  std::string definition;
  std::map<std::string, std::string> constants;
  Numerics numerics = Numerics::kStrict;
};

PlainProblem to_plain(const v1::Problem& problem);

Program analyze(const v1::Problem& problem);
Program analyze(const PlainProblem& problem);
// For a text with one definition and no template constants.
Program analyze(std::string_view source, const Sizes& sizes);

// A file's bytes as valid UTF-8, fit for a Protobuf string. Drops a byte-order mark, converts
// UTF-16, and reads any other byte that is not UTF-8 as Latin-1. Decoding twice changes nothing.
std::string decode_source(std::string_view bytes);

// A size name, or a number when the name is empty.
struct Dimension {
  std::string name;
  int64_t value = 0;
};

struct Parameter {
  std::string name;
  ScalarType type = ScalarType::kFloat32;
  std::vector<Dimension> dimensions;
};

// What a definition says before any size is known.
struct Signature {
  std::string name;
  std::vector<Parameter> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> sizes;  // in the order in which the inputs first name them
};

// These ignore the problem's sizes, and do not check its statements beyond their syntax.
Signature signature_of(const v1::Problem& problem);
Signature signature_of(const PlainProblem& problem);

// An array that a caller offers as an input.
struct Argument {
  std::string name;
  ScalarType type = ScalarType::kFloat32;
  std::vector<int64_t> shape;
};

// The sizes that the arguments' shapes give. They may come in any order. The error names an input
// that is missing, unknown or repeated, or has the wrong type, rank or shape. Sizes that the user
// `stated` as well must agree with the shapes.
Sizes infer_sizes(const Signature& signature, std::span<const Argument> arguments,
                  const Sizes& stated = {});

// Each figure saturates at the largest int64.
struct Costs {
  // Arithmetic on values, not on subscripts or conditions. A multiply-add is 2, so a matmul is
  // 2MNK.
  int64_t flops = 0;
  // What must cross the memory bus: each output once, and what is read of each input once.
  int64_t min_bytes = 0;
  // Inputs, outputs and the most temporaries that are alive at once, if nothing is fused.
  int64_t peak_bytes = 0;
};

Costs costs_of(const Program& program);

// The tensors and statements of a checked program under their canonical names, for people to read.
// Programs with the same key print alike.
std::string to_string(const Program& program);

}  // namespace tctune::lang
