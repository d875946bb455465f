#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "proto/scalar_type.h"

// A checked TC program at concrete sizes: all that the CUDA path and the reference share.
//
// The front end settles the language's rules, so that what is left is small:
//  - Each tensor is written by exactly one statement, over its whole shape, before it is read. An
//    in-place update writes a new tensor, and earlier versions of an output are temporaries. A left
//    range that starts above zero is a kSelect. `y += x` is a reduction and then a kAdd.
//  - Every statement is needed by some output.
//  - Sizes are constants, bindings are substituted, and every conversion is a kCast.
//  - float16 and bfloat16 appear only as the type of a kRead or a kCast. So a reduction into one is
//    a float32 temporary followed by a statement that casts it.
namespace tctune::lang {

enum class Operation : uint8_t {
  kConstant,  // `integer` (the bit pattern for uint64) or `real`, already rounded to the type
  kIndex,     // `integer` is a position in Statement::axes; the type is int32
  // `integer` is a position in Program::tensors. The operands are the subscripts, of any integer
  // type, and each is clamped into its dimension.
  kRead,
  // Integers wrap, and anything but zero becomes true. A float becomes an integer by truncation,
  // saturating at the type's ends, with 0 for NaN.
  kCast,
  // The operands have the result's type, which is never bool. Integers wrap.
  kNegate,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,     // on integers it is Euclidean, and x / 0 is 0
  kRemainder,  // integers only; never negative, and x % 0 is 0
  kMinimum,    // as fmin: a NaN loses to a number
  kMaximum,
  // Both operands have one type, and the result is bool.
  kLess,
  kLessOrEqual,
  kEqual,
  kNotEqual,
  // On bool.
  kNot,
  kAnd,
  kOr,
  kSelect,  // condition, value if true, value if false; only the chosen value is evaluated
  kCall,    // `function` is the builtin's TC name; operands and result are all float32 or float64
};

struct Node;
// Immutable. The uses of one binding share a node, so a walk should remember what it has seen.
using Expression = std::shared_ptr<const Node>;

struct Node {
  Operation operation = Operation::kConstant;
  ScalarType type = ScalarType::kInt32;
  int64_t integer = 0;
  double real = 0;
  std::string function;
  std::vector<Expression> operands;
};

enum class Role : uint8_t { kInput, kOutput, kTemporary };

struct Tensor {
  std::string name;            // the user's; the versions of one tensor share it
  std::string canonical_name;  // in0, out0, tmp0 and so on; unique, and blind to the user's names
  Role role = Role::kInput;
  ScalarType type = ScalarType::kFloat32;
  std::vector<int64_t> shape;  // each from 1 to 2^31 - 1
};

// An index over [begin, end), which is never empty.
struct Axis {
  std::string name;  // the user's
  int64_t begin = 0;
  int64_t end = 0;

  int64_t extent() const { return end - begin; }
};

enum class Reduction : uint8_t { kNone, kSum, kProduct, kMinimum, kMaximum };

struct Statement {
  int tensor = 0;  // what it writes
  // One axis per dimension of the tensor, from 0 to that dimension. Then the reduction axes, in
  // the order in which the value first uses them.
  std::vector<Axis> axes;
  // kNone exactly when there is no reduction axis. A reduction starts from its operator's identity
  // and is never over bool or a 16-bit float.
  Reduction reduction = Reduction::kNone;
  Expression value;  // has the tensor's type
  int line = 0;      // in the user's text
};

struct Size {
  std::string name;  // the user's
  int64_t value = 0;
};

enum class Numerics : uint8_t { kStrict, kTf32, kFast };

struct Program {
  std::string name;
  // The inputs and then the outputs, each in the signature's order, and then the temporaries.
  std::vector<Tensor> tensors;
  std::vector<Statement> statements;
  std::vector<Size> sizes;  // in the order in which the inputs first name them
  Numerics numerics = Numerics::kStrict;
  std::vector<std::string> warnings;  // each located, ready to print

  // Valid TC that is the same for every renaming and reformatting of the definition.
  std::string canonical_source;
  std::string program_key;  // identifies canonical_source and the form's version
  std::string key;          // identifies the problem: program_key, the sizes' values and numerics
};

}  // namespace tctune::lang
