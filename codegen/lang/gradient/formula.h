#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "proto/scalar_type.h"

// Typed TC expressions in which sizes are still names. Unlike a syntax::Term they share their
// parts, and unlike a lang::Node they leave conversions implicit, so they print as people write.
namespace tctune::lang::gradient {

// A formula or a coefficient has passed a limit. The caller knows the place in the text.
class TooLarge : public std::runtime_error {
 public:
  TooLarge() : std::runtime_error("a formula is too large") {}
};

enum class Kind : uint8_t { kIndex, kSize, kInteger, kReal, kRead, kCast, kOperator, kCall };

struct FormulaNode;

// Immutable, and compared by structure.
class Formula {
 public:
  Formula(int64_t integer = 0);  // NOLINT(google-explicit-constructor): so that `x + 1` reads well
  // Throws TooLarge if TC could not hold it.
  explicit Formula(FormulaNode node);

  const FormulaNode* operator->() const { return node_.get(); }
  const Formula& operator[](size_t operand) const;

  bool is(std::string_view operation) const;  // an operator or a builtin of this name
  std::optional<int64_t> integer() const;     // if it is an integer literal

  std::strong_ordering operator<=>(const Formula& other) const;
  bool operator==(const Formula& other) const;

 private:
  std::shared_ptr<const FormulaNode> node_;
};

using Formulas = std::vector<Formula>;

struct FormulaNode {
  Kind kind = Kind::kInteger;
  ScalarType type = ScalarType::kInt32;
  // A literal, the tensor that is read, or what tells indices of one name apart.
  int64_t integer = 0;
  double real = 0;
  std::string name;  // an operator is spelled as in TC, but for "negate"
  Formulas operands;

  // These two take no part in comparisons.
  std::string label;  // a name for it, should it get a binding
  int offset = 0;     // in Source::code(), for reads and calls

  // These follow from the rest.
  size_t hash = 0;
  int depth = 1;
  int terms = 1;
  bool has_index = false;
  bool has_read = false;
};

// These make exactly the node that is asked for.
Formula real(double value);
Formula size(std::string name);
Formula index(std::string name, int64_t serial = 0);
Formula read(int tensor, ScalarType type, Formulas subscripts, int offset = 0);
Formula operation(std::string name, Formulas operands);
Formula call(std::string name, Formulas operands, int offset = 0);
Formula with_operands(const Formula& formula, Formulas operands);
Formula labelled(const Formula& formula, std::string label);

// These tidy signs and drop what has no effect. They change neither the value nor the type.
Formula cast(ScalarType type, const Formula& operand);
Formula operator-(const Formula& operand);
Formula operator+(const Formula& left, const Formula& right);
Formula operator-(const Formula& left, const Formula& right);
Formula operator*(const Formula& left, const Formula& right);
Formula operator/(const Formula& left, const Formula& right);
// `condition ? value : 0`.
Formula guarded(const Formula& condition, const Formula& value);

Formula truth(bool value);
bool is_zero(const Formula& formula);
bool is_guarded(const Formula& formula);  // whether it has the form that guarded() gives
// Whether it is int32 arithmetic that TC checks for overflow, so that algebra applies to it.
bool is_exact(const Formula& formula);
bool mentions(const Formula& formula, const Formula& part);

// Visits each distinct part once, after its operands.
void visit(const Formula& formula, const std::function<void(const Formula&)>& visitor);
// Passes each distinct part through `rule`, after its operands.
Formula rewrite(const Formula& formula, const std::function<Formula(const Formula&)>& rule);
// Replaces the outermost parts for which `rule` has a replacement.
Formula replace(const Formula& formula,
                const std::function<std::optional<Formula>(const Formula&)>& rule);
Formula replace(const Formula& formula, const std::map<Formula, Formula>& replacements);

}  // namespace tctune::lang::gradient
