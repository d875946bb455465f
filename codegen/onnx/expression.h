#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codegen/lang/program.h"
#include "codegen/onnx/array.h"

// The right sides of the TC that is being written. Operations mean what lang::Operation says, and
// are simplified as they are built: constants fold, and so does index arithmetic.
namespace tctune::onnx {

using lang::Operation;
using lang::Reduction;

struct Term;
struct Storage;

// Immutable, and cheap to copy.
class Expression {
 public:
  // A number of C++ takes the type of the expression that it meets. A real is rounded to float32.
  template <std::signed_integral Integer>
  Expression(Integer value) : Expression(loose(ScalarType::kInt64, {.integer = value})) {}
  Expression(double value) : Expression(loose(ScalarType::kFloat32, {.real = value})) {}
  explicit Expression(Term term);

  const Term* operator->() const { return term_.get(); }
  const Term* get() const { return term_.get(); }

 private:
  static Expression loose(ScalarType type, Number number);

  std::shared_ptr<const Term> term_;
};

using Expressions = std::vector<Expression>;

struct Term {
  Operation operation = Operation::kConstant;
  ScalarType type = ScalarType::kInt32;
  Expressions operands;
  Number number;     // a constant's value, or an index's extent
  std::string name;  // of a builtin, or what an index would like to be called
  const Storage* storage = nullptr;
  bool is_loose = false;  // a number of C++ that has no type yet

  // The rest follows from the above.
  int64_t size = 1;  // as a tree
  bool reads = false;
  bool reads_weights = false;
  bool is_known = true;  // whether it can be evaluated during the import
  // For int32 arithmetic on indices and constants, which stays within [low, high].
  bool is_index = false;
  int64_t low = 0;
  int64_t high = 0;
};

struct Statement {
  Expressions axes;
  Expressions reduced;  // `value` uses each of them
  Reduction reduction = Reduction::kNone;
  Expression value = 0;
};

// A tensor of the program: an input, a parameter if it has contents and no statement, or else what
// its statement writes.
struct Storage {
  ScalarType type = ScalarType::kFloat32;
  Shape shape;
  std::string label;      // what its name in TC is made from
  std::string onnx_name;  // if it holds a value of the model's graph
  std::string origin;     // the node that made it
  int node = 0;           // tells apart nodes that are described alike
  std::optional<Array> contents;
  // Weights, and what follows from them, are never folded into the text. So each stays in a file of
  // its own, and checkpoints of one model give one program.
  bool is_weight = false;
  std::optional<Statement> statement;
};

// An index over [0, extent). Each call makes another.
Expression axis(std::string name, int64_t extent);
inline int64_t extent_of(const Expression& axis) { return axis->number.integer; }

// TC's float literals are float32, so not every double has one.
bool has_literal(ScalarType type, Number number);
Expression literal(ScalarType type, Number number = {});
inline bool is_literal(const Expression& value) { return value->operation == Operation::kConstant; }
// What a reduction starts from.
Expression identity_of(Reduction reduction, ScalarType type);
Expression infinity();

Expression read(const Storage& storage, Expressions subscripts);
Expression cast(ScalarType type, const Expression& value);
// Makes a 16-bit float the float32 in which it is computed.
Expression widened(const Expression& value);
Expression builtin(const std::string& name, Expressions operands);

// Any other operation. Its operands, but for a condition, must agree in type.
Expression apply(Operation operation, Expressions operands);

Expression operator-(const Expression& value);
Expression operator+(const Expression& left, const Expression& right);
Expression operator-(const Expression& left, const Expression& right);
Expression operator*(const Expression& left, const Expression& right);
Expression operator/(const Expression& left, const Expression& right);
Expression operator%(const Expression& left, const Expression& right);
Expression operator<(const Expression& left, const Expression& right);
Expression operator<=(const Expression& left, const Expression& right);
Expression operator>(const Expression& left, const Expression& right);
Expression operator>=(const Expression& left, const Expression& right);
Expression operator!(const Expression& value);
Expression operator&&(const Expression& left, const Expression& right);
Expression operator||(const Expression& left, const Expression& right);
Expression equal(const Expression& left, const Expression& right);
Expression unequal(const Expression& left, const Expression& right);
Expression least(const Expression& left, const Expression& right);
Expression greatest(const Expression& left, const Expression& right);
Expression select(const Expression& condition, const Expression& yes, const Expression& no);
Expression truth(bool value);
Expression is_nan(const Expression& value);
Expression absolute(const Expression& value);

Expression substitute(const Expression& value, const Expressions& axes,
                      const Expressions& replacements);
bool uses(const Expression& value, const Expression& axis);
bool same(const Expression& left, const Expression& right);

// Appends what `value` reads, with repeats.
void collect_reads(const Expression& value, std::vector<const Storage*>& storages);

}  // namespace tctune::onnx
