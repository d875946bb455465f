#pragma once

#include <cstdint>
#include <span>
#include <stop_token>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "codegen/lang/program.h"

namespace tctune::debug {

// The elements of each of Program::tensors, as a device computed them.
using Contents = std::vector<std::string_view>;

// Why a value is a NaN or an infinity. Where several meet, the last in this list prevails.
enum class Origin : uint8_t {
  kFinite,
  kConstant,   // it comes from constants alone
  kInherited,  // from a tensor that holds one
  kMade,       // from finite operands, or a NaN from infinities
};

// One element of one of Program::tensors.
struct Element {
  int tensor = 0;
  int64_t offset = 0;
};

struct Value {
  double real = 0;      // of a float type, and 0 otherwise
  int64_t integer = 0;  // of any other, as in lang::Node
  Origin origin = Origin::kFinite;
  bool is_constant = false;
  Element source;  // what a read or an inherited value was read from
};

// An element of a tensor of a float type.
double real_at(std::string_view data, ScalarType type, int64_t offset);

// An operation on two floats, with the origin of its result.
Value combine(lang::Operation operation, ScalarType type, const Value& left, const Value& right);

// Evaluates parts of one statement at one point at a time. That is far slower than a device, so it
// is for explaining a few elements and for following subscripts.
class Evaluator {
 public:
  // It starts at the first point. Its arguments must outlive it.
  Evaluator(const lang::Program& program, const lang::Statement& statement,
            const Contents& contents, const std::stop_token& stop);

  // A value for each of the statement's axes.
  const std::vector<int64_t>& point() const { return point_; }
  // Goes to this element of the written tensor, and to the first step of its reduction.
  void move_to(int64_t offset);
  // Steps these axes on, the last one fastest. After their last point, it returns false and they
  // are at their first. Throws CancelledError.
  bool advance(std::span<const int> axes);

  Value evaluate(const lang::Node& node);
  // The operand of a kSelect that is evaluated.
  const lang::Node& chosen(const lang::Node& select);

 private:
  Value read(const lang::Node& node);
  double call(const lang::Node& node, std::span<const Value> operands);

  const lang::Program& program_;
  const lang::Statement& statement_;
  const Contents& contents_;
  const std::stop_token& stop_;
  std::vector<int64_t> point_;
  std::unordered_map<const lang::Node*, int> builtins_;
};

// A subscript's value, with a uint64 beyond int64 as the largest of those.
int64_t as_subscript(ScalarType type, const Value& value);

}  // namespace tctune::debug
