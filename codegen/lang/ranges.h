#pragma once

#include <vector>

#include "codegen/lang/scope.h"

namespace tctune::lang {

// Finds the range of each index of one statement: the largest box in which no read leaves its
// tensor.
class RangeInference {
 public:
  explicit RangeInference(const Scope& scope);

  // Gives an index the range of its `in` clause.
  void pin(int index, const Interval& range);
  // Each subscript in the expression must stay inside its dimension.
  void add_reads(const Node& node);
  // Solves the left side's indices and all that add_reads() met. The others stay at zero.
  const Box& solve();
  // Checks the subscripts that solve() did not use.
  void check_preconditions() const;

 private:
  struct Condition {
    const Node* read;
    size_t dimension;
    std::vector<Guard> guards;
    IndexSet tested;  // the indices that its guards compare
    bool used = false;

    bool is_guarded() const { return !guards.empty(); }
    const Node& subscript() const { return *read->operands[dimension]; }
  };

  // A condition, with the span of the values that it leaves an index.
  struct Bound {
    Condition* condition;
    Interval span;
  };

  void collect(const Node& node, std::vector<Guard>& guards, IndexSet tested);
  Interval allowed_by(const Condition& condition) const;
  std::string describe(const Condition& condition) const;
  std::string describe(const Condition& condition, const Finding& finding) const;
  // The warning for a subscript that leaves its dimension but for the guards of these uses.
  std::string judge_guards(const std::vector<const Condition*>& uses,
                           const Finding& unguarded) const;
  bool solve_index(int index);
  void warn_if_narrowed(int index, const Interval& domain, const std::vector<Bound>& bounds) const;
  [[noreturn]] void fail_open() const;

  const Scope& scope_;
  std::vector<Condition> conditions_;  // they point into expressions that the caller keeps alive
  Box box_;
  IndexSet needed_ = 0;
  IndexSet solved_ = 0;
};

}  // namespace tctune::lang
