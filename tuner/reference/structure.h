#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "codegen/lang/program.h"

// What can be told about a program without running it.
namespace tctune::reference {

struct Interval {
  double low = 0;
  double high = 0;  // included

  bool within(const Interval& other) const { return low >= other.low && high <= other.high; }
};

Interval range_of_type(ScalarType integer_type);
int significand_bits(ScalarType float_type);
double constant_value(const lang::Node& constant);

// Visits each distinct node once, operands first.
void for_each_node(const lang::Node& root, const std::function<void(const lang::Node&)>& visit);
bool any_node(const lang::Node& root, const std::function<bool(const lang::Node&)>& test);
bool same_expression(const lang::Node& a, const lang::Node& b);
bool is_square(const lang::Node& node);
std::set<int> axes_of(const lang::Node& node);

int rank_of(const lang::Program& program, const lang::Statement& statement);
// How many terms make one element. A double, as the product may not fit an integer.
double term_count(const lang::Program& program, const lang::Statement& statement);

// The integer expressions of one statement that are made of indices and constants alone.
class IndexArithmetic {
 public:
  explicit IndexArithmetic(const lang::Statement& statement);

  // Nothing if the node depends on data or may wrap.
  std::optional<Interval> range(const lang::Node& node) const;
  // The change in the node for a step along the axis. Nothing if that varies.
  std::optional<double> slope(const lang::Node& node, int axis) const;

 private:
  using Slopes = std::map<int, std::optional<double>>;  // of the axes that the node uses

  std::optional<Interval> infer_range(const lang::Node& node,
                                      const lang::Statement& statement) const;
  Slopes infer_slopes(const lang::Node& node) const;

  std::unordered_map<const lang::Node*, std::optional<Interval>> ranges_;
  std::unordered_map<const lang::Node*, Slopes> slopes_;
};

// Where the values of a program come from. It must not outlive the program.
class Dataflow {
 public:
  explicit Dataflow(const lang::Program& program);

  // Null for an input.
  const lang::Statement* writer_of(int64_t tensor) const { return tensors_[tensor].writer; }
  // The inputs that a node reads, itself or through earlier statements.
  std::set<int> inputs_behind(const lang::Node& node) const;
  // Whether an index reaches the node's value other than through a subscript, so that terms may
  // follow a pattern.
  bool follows_position(const lang::Node& node) const;
  // Whether each term of a sum gets its sign from an element of its own of one of the `symmetric`
  // inputs, so that partial sums grow as a random walk does.
  bool has_random_signs(const lang::Statement& statement, const std::set<int>& symmetric) const;

 private:
  struct Origin {
    const lang::Statement* writer = nullptr;
    std::set<int> inputs;
    bool follows_position = false;
  };

  const lang::Program& program_;
  std::vector<Origin> tensors_;
};

// The power of two that the node is a multiple of when the tensors that it reads hold integers.
double grain_of(const lang::Node& node);

}  // namespace tctune::reference
