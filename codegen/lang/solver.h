#pragma once

#include <optional>
#include <vector>

#include "codegen/lang/guards.h"
#include "codegen/lang/intervals.h"
#include "codegen/lang/source.h"

namespace tctune::lang {

// An index whose solutions reach either end of this has no bound on that side.
inline constexpr Interval kUnbounded = {-0x1p40L, 0x1p40L};

// Whether an expression stays inside an interval.
struct Finding {
  enum class Verdict : uint8_t { kStays, kLeaves, kUnknown };

  Verdict verdict = Verdict::kStays;
  // If it leaves: values of the indices at which it does, and its value there.
  Box witness;
  Number value = 0;
};

// Answers questions about integer expressions of indices, made by a Builder. Linear ones have
// closed answers, and the others are settled by splitting intervals. One solver serves a whole
// program, and refuses it once that has cost more than kMaxRangeWork.
class Solver {
 public:
  explicit Solver(const Source& source) : source_(source) {}

  Finding check(const Node& node, const Interval& allowed, const Box& box);
  // The same where the guards hold, for a node that reads nothing. This only words a warning, so
  // past kMaxRangeWork it answers kUnknown. Other guards, or the data, may rule a witness out.
  Finding check_under(const std::vector<Guard>& guards, const Node& node, const Interval& allowed,
                      const Box& box);

  // The values of one index for which the node stays inside `allowed` whatever values the other
  // indices take in the box, as ascending intervals. Nothing if the node is of no solvable form.
  std::optional<std::vector<Interval>> solve(const Node& node, const Interval& allowed, Box box,
                                             int index);

 private:
  Interval evaluate(const Node& node, const Box& box);
  Finding check_by_splitting(const Node& node, const Interval& allowed, const Box& box);
  std::optional<std::vector<Interval>> solve_by_splitting(const Node& node, const Interval& allowed,
                                                          Box box, int index);

  const Source& source_;
  int64_t work_ = 0;
  int64_t work_on_guards_ = 0;
};

}  // namespace tctune::lang
