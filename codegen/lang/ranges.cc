#include "codegen/lang/ranges.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "codegen/lang/limits.h"
#include "codegen/lang/resolver.h"

namespace tctune::lang {
namespace {

IndexSet only(size_t index) { return IndexSet{1} << index; }

std::vector<Interval> intersect_all(const std::vector<Interval>& left,
                                    const std::vector<Interval>& right) {
  std::vector<Interval> common;
  for (size_t i = 0, j = 0; i < left.size() && j < right.size();) {
    const Interval overlap = intersect(left[i], right[j]);
    if (!overlap.empty()) common.push_back(overlap);
    ++(left[i].high < right[j].high ? i : j);
  }
  return common;
}

bool is_bounded(const Interval& range) {
  return range.low > kUnbounded.low && range.high < kUnbounded.high;
}

std::string range_spelling(const Interval& range) {
  return integer_spelling(range.low) + ":" + integer_spelling(range.high + 1);
}

}  // namespace

RangeInference::RangeInference(const Scope& scope)
    : scope_(scope), box_(scope.statement.indices.size()) {
  for (size_t index = 0; index < scope.statement.left.size(); ++index) needed_ |= only(index);
}

void RangeInference::pin(int index, const Interval& range) {
  box_[index] = range;
  solved_ |= only(index);
}

void RangeInference::add_reads(const Node& node) {
  needed_ |= facts_of(node).indices;
  std::vector<Guard> guards;
  collect(node, guards, 0);
}

void RangeInference::collect(const Node& node, std::vector<Guard>& guards, IndexSet tested) {
  if (!facts_of(node).reads) return;
  for (size_t position = 0; position < node.operands.size(); ++position) {
    if (node.operation == Operation::kRead)
      conditions_.push_back({&node, position, guards, tested});
    if (node.operation == Operation::kSelect && position > 0) {
      guards.push_back({node.operands[0].get(), position == 1});
      collect(*node.operands[position], guards, tested | facts_of(*node.operands[0]).bare_indices);
      guards.pop_back();
    } else {
      collect(*node.operands[position], guards, tested);
    }
  }
}

Interval RangeInference::allowed_by(const Condition& condition) const {
  const Tensor& tensor = scope_.program.tensors[condition.read->integer];
  return {0, static_cast<Number>(tensor.shape[condition.dimension] - 1)};
}

std::string RangeInference::describe(const Condition& condition) const {
  const Tensor& tensor = scope_.program.tensors[condition.read->integer];
  return fmt::format("dimension {} of '{}', whose size is {}", condition.dimension, tensor.name,
                     tensor.shape[condition.dimension]);
}

std::string RangeInference::describe(const Condition& condition, const Finding& finding) const {
  return fmt::format("the subscript is {}{}, which is out of bounds for {}",
                     integer_spelling(finding.value),
                     scope_.describe(finding.witness, facts_of(condition.subscript()).indices),
                     describe(condition));
}

const Box& RangeInference::solve() {
  while ((needed_ & ~solved_) != 0) {
    // What a round solves counts only from the next, so the order of the indices does not matter.
    IndexSet newly_solved = 0;
    for (size_t index = 0; index < box_.size(); ++index) {
      if (contains(needed_ & ~solved_, index) && solve_index(static_cast<int>(index))) {
        newly_solved |= only(index);
      }
    }
    if (newly_solved == 0) fail_open();
    solved_ |= newly_solved;
  }
  for (size_t index = 0; index < box_.size(); ++index) {
    const Interval& range = box_[index];
    if (range.low >= -kMaxDimension - 1 && range.high < kMaxDimension &&
        range.count() <= kMaxDimension)
      continue;
    const syntax::Name& name = scope_.statement.indices[index];
    scope_.source.fail(name.offset, fmt::format("'{}' would run over {}, which overflows int32",
                                                name.text, range_spelling(range)));
  }
  return box_;
}

bool RangeInference::solve_index(int index) {
  const bool is_left = static_cast<size_t>(index) < scope_.statement.left.size();
  const Interval domain = {is_left ? 0 : kUnbounded.low, kUnbounded.high};
  std::vector<Interval> candidates = {domain};
  std::vector<Bound> bounds;
  for (Condition& condition : conditions_) {
    if ((facts_of(condition.subscript()).indices & ~solved_) != only(index)) continue;
    const auto solutions =
        scope_.solver.solve(condition.subscript(), allowed_by(condition), box_, index);
    if (!solutions) continue;
    candidates = intersect_all(candidates, *solutions);
    if (candidates.empty()) {
      scope_.source.fail(
          facts_of(*condition.read).offset,
          fmt::format(
              "the range of '{}' is empty: no value{} keeps this read inside {}{}; {}",
              scope_.statement.indices[index].text, is_left ? " from 0 up" : "",
              describe(condition), bounds.empty() ? "" : ", and suits the earlier reads too",
              condition.is_guarded() ? "a guard does not widen a range, so give one with 'where'"
                                     : "check the sizes"));
    }
    bounds.push_back({&condition, intersect(domain, hull(solutions->front(), solutions->back()))});
  }
  const Interval largest = std::ranges::max(candidates, {}, &Interval::count);
  if (!is_bounded(largest)) return false;
  box_[index] = largest;
  for (const Bound& bound : bounds) bound.condition->used = true;
  warn_if_narrowed(index, domain, bounds);
  return true;
}

// A guarded read narrows an index when it cuts off values that every unguarded read allows, and
// there is a sign that they were wanted: another read allows them, or the guard tests a shifted
// index.
void RangeInference::warn_if_narrowed(int index, const Interval& domain,
                                      const std::vector<Bound>& bounds) const {
  const Interval& range = box_[index];
  Interval unguarded = domain;
  Interval widest = range;
  for (const Bound& bound : bounds) {
    if (!bound.condition->is_guarded()) unguarded = intersect(unguarded, bound.span);
    if (is_bounded(bound.span)) widest = hull(widest, bound.span);
  }
  for (const auto& [condition, span] : bounds) {
    const bool shifted =
        contains(condition->tested, index) && condition->subscript().operation != Operation::kIndex;
    const Interval wanted = shifted ? unguarded : intersect(unguarded, widest);
    const bool cuts = (span.low == range.low && wanted.low < range.low) ||
                      (span.high == range.high && wanted.high > range.high);
    if (!condition->is_guarded() || !cuts) continue;
    scope_.source.warn(
        facts_of(*condition->read).offset,
        fmt::format("this guarded read narrows '{0}' to {1}, because a guard does not "
                    "widen a range; state the range with 'where {0} in ...'",
                    scope_.statement.indices[index].text, range_spelling(range)));
    return;
  }
}

void RangeInference::fail_open() const {
  std::vector<std::string> names;
  std::string remark;
  int offset = 0;
  for (size_t index = 0; index < box_.size(); ++index) {
    if (!contains(needed_ & ~solved_, index)) continue;
    const syntax::Name& name = scope_.statement.indices[index];
    if (names.empty()) offset = name.offset;
    names.push_back(name.text);
    if (remark.empty() && index >= scope_.statement.left.size()) {
      remark = misspelling_remark(scope_.definition, name.text);
    }
  }
  scope_.source.fail(offset,
                     fmt::format("cannot infer the range of {}; add a clause such as 'where "
                                 "{} in 0:N'{}",
                                 quoted_list(names), names.back(), remark));
}

void RangeInference::check_preconditions() const {
  // The uses of a binding repeat its reads, perhaps under other guards.
  std::map<std::tuple<const Node*, size_t, bool>, std::vector<const Condition*>> uses;
  const auto uses_of = [&](const Condition& condition) -> std::vector<const Condition*>& {
    return uses[{condition.read, condition.dimension, condition.is_guarded()}];
  };
  for (const Condition& condition : conditions_) {
    if (!condition.used) uses_of(condition).push_back(&condition);
  }
  for (const Condition& condition : conditions_) {
    if (condition.used || uses_of(condition).front() != &condition) continue;
    const Finding finding = scope_.solver.check(condition.subscript(), allowed_by(condition), box_);
    const int offset = facts_of(*condition.read).offset;
    if (finding.verdict == Finding::Verdict::kStays) continue;
    if (finding.verdict == Finding::Verdict::kUnknown) {
      scope_.source.warn(offset, fmt::format("{} may fall outside {}; it is then clamped",
                                             facts_of(condition.subscript()).reads
                                                 ? "this subscript depends on data and"
                                                 : "as far as can be proved, this subscript",
                                             describe(condition)));
      continue;
    }
    if (!condition.is_guarded()) {
      scope_.source.fail(offset, describe(condition, finding) +
                                     "; narrow a range with 'where', or guard the read with ?:");
    }
    scope_.source.warn(offset, judge_guards(uses_of(condition), finding));
  }
}

std::string RangeInference::judge_guards(const std::vector<const Condition*>& uses,
                                         const Finding& unguarded) const {
  for (const Condition* use : uses) {
    const Finding guarded =
        scope_.solver.check_under(use->guards, use->subscript(), allowed_by(*use), box_);
    if (guarded.verdict == Finding::Verdict::kStays) continue;
    return fmt::format(
        "this read relies on its guard: {}; unless the guard prevents that, it is clamped",
        describe(*use, guarded.verdict == Finding::Verdict::kLeaves ? guarded : unguarded));
  }
  return "this read relies on its guard, which keeps it in bounds; without the guard, " +
         describe(*uses.front(), unguarded);
}

}  // namespace tctune::lang
