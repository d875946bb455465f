#include "codegen/schedule/fusion.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <set>

#include "codegen/ir/access.h"
#include "codegen/ir/index.h"
#include "codegen/schedule/axis_group.h"
#include "codegen/schedule/contraction.h"
#include "codegen/schedule/inlining.h"
#include "codegen/schedule/reindexing.h"

namespace tctune::codegen {
namespace {

using ir::Expression;

// Bounds a kernel's compile time, and its parameters, which must fit in 4 KiB.
constexpr size_t kMostSteps = 32;
constexpr size_t kMostAccesses = 256;
// What a row passes between its sections must fit in shared memory on every target.
constexpr int64_t kMostRowBytes = 32 << 10;
// Each sum of products widens the tolerance several times over, and only between stages can the
// check start afresh.
constexpr int kMostChainedProducts = 4;

constexpr int64_t kLargestRowMatrix = 1024;
constexpr int64_t kRowsToSpare = 2048;
// Reading a smaller one badly costs less than a launch.
constexpr int64_t kLargeTensorBytes = 2 << 20;

// When merging rows pays.
struct MergeLimits {
  double contraction_terms;  // a larger contraction is better off with its own tiles
  double row_terms;          // longer rows must be numerous enough to fill the GPU
};
constexpr MergeLimits kCautiousLimits = {0x1p22, 0x1p15};
constexpr MergeLimits kEagerLimits = {0x1p26, 0x1p20};

Stage stage_of(const Step& step) {
  Stage stage{.sections = {{.steps = {step}}}};
  for (const Expression& subscript : step.element->operands) {
    if (subscript->op == ir::Op::kVariable) stage.outer.push_back(subscript);
  }
  return stage;
}

ir::Expressions reads_of(const Stage& stage) {
  ir::Expressions reads;
  for (const Step* step : stage.steps()) {
    for (const Expression& read : ir::loads_in(step->value)) reads.push_back(read);
  }
  return reads;
}

bool has_reduction(const Stage& stage) {
  return std::ranges::any_of(stage.steps(),
                             [](const Step* step) { return !step->reduced.empty(); });
}

// The axis of `consumer` that stays in the row that `axis` of `producer` names, in all its reads.
Expression matching_axis(const Stage& producer, const Expression& axis, const Stage& consumer) {
  Expression match;
  for (const Expression& read : reads_of(consumer)) {
    const Step* step = producer.producer_of(read->buffer);
    if (step == nullptr) continue;
    const ir::Expressions& left = step->element->operands;
    const auto dimension = std::find(left.begin(), left.end(), axis);
    if (dimension == left.end()) return {};
    const Expression& subscript = read->operands[dimension - left.begin()];
    if (!ir::contains(consumer.outer, subscript) ||
        ir::extent_of(subscript) != ir::extent_of(axis)) {
      return {};
    }
    if (match ? match != subscript : false) return {};
    match = subscript;
  }
  return match;
}

// Pairs of a consumer's axis and the producer's axis that it can share.
ir::Substitution dependent_axes(const Stage& producer, const Stage& consumer) {
  ir::Substitution pairs;
  ir::Expressions taken;
  for (const Expression& axis : producer.outer) {
    const Expression match = matching_axis(producer, axis, consumer);
    if (!match || ir::contains(taken, match)) continue;
    taken.push_back(match);
    pairs.emplace_back(match, axis);
  }
  return pairs;
}

// The same for independent stages of one shape that read a tensor in common.
std::optional<ir::Substitution> sibling_axes(const Stage& first, const Stage& second) {
  if (first.outer.size() != second.outer.size()) return std::nullopt;
  ir::Substitution pairs;
  for (size_t position = 0; position < first.outer.size(); ++position) {
    if (ir::extent_of(first.outer[position]) != ir::extent_of(second.outer[position])) {
      return std::nullopt;
    }
    pairs.emplace_back(second.outer[position], first.outer[position]);
  }
  const ir::Expressions earlier = reads_of(first);
  for (const Expression& read : reads_of(second)) {
    const Expression renamed = ir::substitute(read, pairs);
    for (const Expression& other : earlier) {
      const auto alike = [&](const Expression& axis) {
        return ir::typical_stride(renamed, axis) == ir::typical_stride(other, axis);
      };
      if (other->buffer == read->buffer && std::ranges::all_of(first.outer, alike)) return pairs;
    }
  }
  return std::nullopt;
}

// The left axes of a section that are not in `outer`, in the order of its first tensor.
ir::Expressions own_axes(const Section& section, const ir::Expressions& outer) {
  ir::Expressions own;
  for (const Expression& subscript : section.steps[0].element->operands) {
    if (subscript->op == ir::Op::kVariable && !ir::contains(outer, subscript)) {
      own.push_back(subscript);
    }
  }
  return own;
}

// Appends the elementwise stage `next`, keeping only the paired axes as outer ones.
Stage merged(Stage stage, const Stage& next, const ir::Substitution& pairs) {
  const bool same_axes = pairs.size() == stage.outer.size() && pairs.size() == next.outer.size();
  if (!same_axes || !stage.sections.back().own.empty()) stage.sections.emplace_back();
  for (const Step* step : next.steps()) {
    stage.sections.back().steps.push_back(
        map_step(*step, [&](const Expression& part) { return ir::substitute(part, pairs); }));
  }
  stage.outer.clear();
  for (const auto& pair : pairs) stage.outer.push_back(pair.second);
  for (Section& section : stage.sections) section.own = own_axes(section, stage.outer);
  return stage;
}

bool is_small_enough(const Stage& stage) {
  return stage.steps().size() <= kMostSteps && stage.accesses().size() <= kMostAccesses;
}

int64_t bytes_between_sections(const Stage& stage) {
  int64_t bytes = 0;
  std::map<ir::Buffer, int64_t> earlier;
  for (const Section& section : stage.sections) {
    for (const Expression& read : reads_of(Stage{.sections = {section}})) {
      if (const auto entry = earlier.extract(read->buffer)) bytes += entry.mapped();
    }
    for (const Step& step : section.steps) {
      earlier[step.element->buffer] = volume_of(section.own) * byte_size(step.element->type);
    }
  }
  return bytes;
}

// A row can stand in for the tiles of a contraction if that multiplies the row by a small matrix,
// and its neighbours supply the vectors.
bool needs_own_tiles(const Step& step, const ir::Expressions& left, const ir::Expressions& outer) {
  const std::optional<Contraction> contraction = find_contraction(step, left);
  if (!contraction) return false;
  const int64_t narrow = std::min(volume_of(contraction->rows), volume_of(contraction->columns));
  const Expression operand = largest_access(ir::loads_in(step.value), step.reduced);
  return narrow * volume_of(step.reduced) > kLargestRowMatrix || outer.empty() ||
         ir::typical_stride(operand, outer.back()) != 1;
}

// Whether one large read runs along the rows and another across them, so that no mapping suits
// both.
bool has_crossed_reads(const Stage& stage) {
  if (stage.outer.empty()) return false;
  std::set<bool> runs_across;
  for (const Step* step : stage.steps()) {
    for (const Expression& read : ir::loads_in(step->value)) {
      if (read->buffer->bytes() >= kLargeTensorBytes &&
          stage.producer_of(read->buffer) == nullptr && ir::uses_any(read, step->reduced) &&
          ir::uses(read, stage.outer.back())) {
        runs_across.insert(ir::typical_stride(read, stage.outer.back()) <
                           ir::typical_stride(read, step->reduced.back()));
      }
    }
  }
  return runs_across.size() > 1;
}

// The most reductions over several tensors that follow from each other.
int chained_products(const Stage& stage) {
  std::map<ir::Buffer, int> chains;
  int longest = 0;
  for (const Step* step : stage.steps()) {
    int chain = 0;
    std::set<ir::Buffer> swept;
    for (const Expression& read : ir::loads_in(step->value)) {
      chain = std::max(chain, chains[read->buffer]);
      if (ir::uses_any(read, step->reduced)) swept.insert(read->buffer);
    }
    if (swept.size() > 1) ++chain;
    chains[step->element->buffer] = chain;
    longest = std::max(longest, chain);
  }
  return longest;
}

bool rows_are_worth_merging(const Stage& stage, const MergeLimits& limits, int multiprocessors) {
  auto blocks = static_cast<double>(volume_of(stage.outer));
  double row_terms = 0;
  bool rows_interleave = false;
  for (const Section& section : stage.sections) {
    ir::Expressions left = stage.outer;
    left.insert(left.end(), section.own.begin(), section.own.end());
    for (const Step& step : section.steps) {
      const auto terms = static_cast<double>(volume_of(section.own) * volume_of(step.reduced));
      if (terms * blocks > limits.contraction_terms && needs_own_tiles(step, left, stage.outer))
        return false;
      row_terms += terms;
      for (const Expression& read : ir::loads_in(step.value)) {
        rows_interleave |= !stage.outer.empty() && ir::uses_any(read, step.reduced) &&
                           ir::typical_stride(read, stage.outer.back()) == 1;
      }
    }
  }
  // Rows that lie side by side in memory share a block, so that it reads whole sectors.
  if (rows_interleave) blocks /= 8;
  return has_reduction(stage) && !has_crossed_reads(stage) &&
         chained_products(stage) <= kMostChainedProducts &&
         bytes_between_sections(stage) <= kMostRowBytes &&
         (row_terms <= limits.row_terms || blocks >= multiprocessors / 2.0 ||
          stage.reduces_in_one_sweep());
}

// Stages in running order, each of which may grow.
class StageList {
 public:
  // `next` can join the last stage that it reads from, or else the last of all. Returns whether
  // `accept` took the stage that either would give.
  bool try_merge(const Stage& next, const std::function<bool(const Stage&)>& accept) {
    const auto attempt = [&](size_t position, const ir::Substitution& pairs) {
      Stage candidate = merged(stages_[position], next, pairs);
      if (!is_small_enough(candidate) || !accept(candidate)) return false;
      stages_[position] = std::move(candidate);
      record(next, position);
      return true;
    };
    const std::optional<size_t> producer = last_producer(next);
    if (producer && attempt(*producer, dependent_axes(stages_[*producer], next))) return true;
    if (stages_.empty() || producer == stages_.size() - 1) return false;
    const std::optional<ir::Substitution> pairs = sibling_axes(stages_.back(), next);
    return pairs && attempt(stages_.size() - 1, *pairs);
  }

  // The same for an elementwise stage that `next` reads through a reshape.
  bool try_reindex(const Stage& next, size_t position,
                   const std::function<bool(const Stage&)>& accept) {
    const std::optional<std::vector<Step>> steps = reindexed_steps(stages_[position], next);
    if (!steps) return false;
    Stage candidate = stages_[position];
    std::ranges::copy(*steps, std::back_inserter(candidate.sections[0].steps));
    if (!is_small_enough(candidate) || !accept(candidate)) return false;
    stages_[position] = std::move(candidate);
    record(next, position);
    return true;
  }

  void append(const Stage& stage) {
    record(stage, stages_.size());
    stages_.push_back(stage);
  }

  std::optional<size_t> last_producer(const Stage& consumer) const {
    std::optional<size_t> last;
    for (const Expression& read : reads_of(consumer)) {
      const auto position = positions_.find(read->buffer);
      if (position != positions_.end()) last = std::max(last.value_or(0), position->second);
    }
    return last;
  }

  const std::vector<Stage>& stages() const { return stages_; }

 private:
  void record(const Stage& stage, size_t position) {
    for (const Step* step : stage.steps()) positions_[step->element->buffer] = position;
  }

  std::vector<Stage> stages_;
  std::map<ir::Buffer, size_t> positions_;
};

// Whether the last step does more than copy, and stores along the stage's innermost axis.
bool ends_with_work_in_order(const Stage& stage) {
  const Step& last = *stage.steps().back();
  return last.value->op != ir::Op::kLoad && !stage.outer.empty() &&
         ir::typical_stride(last.element, stage.outer.back()) == 1;
}

// A pointwise step is best computed right after the reduction that it reads, next best where it is
// read, and failing both beside other work of its shape. A change of layout costs its reader
// nothing, so it moves up to the reduction only to save a launch.
FusedProgram fuse_pointwise(const lang::Program& program, const std::vector<Step>& steps) {
  Inliner inliner(steps);
  StageList list;
  const auto is_elementwise = [](const Stage& stage) { return stage.is_elementwise(); };
  for (Step step : steps) {
    step.value = inliner.expand(step.value);
    const Stage alone = stage_of(step);
    if (step.reduced.empty()) {
      const std::optional<size_t> producer = list.last_producer(alone);
      const bool follows_reduction = producer && has_reduction(list.stages()[*producer]);
      const bool is_temporary = program.tensors[step.tensor].role == lang::Role::kTemporary;
      if (follows_reduction && list.try_merge(alone, is_elementwise)) continue;
      if (follows_reduction && list.try_reindex(alone, *producer, ends_with_work_in_order))
        continue;
      if (is_temporary && inliner.try_inline(step)) continue;
      if (follows_reduction && list.try_reindex(alone, *producer, is_elementwise)) continue;
      if (!follows_reduction && list.try_merge(alone, is_elementwise)) continue;
    }
    list.append(alone);
  }
  return {list.stages(), inliner.recomputes()};
}

// Rows that read the same operand of a contraction become one, so that its loads are shared.
Stage with_wider_rows(const Stage& stage) {
  Stage wider = stage;
  for (const Section& section : stage.sections) {
    const Step& first = section.steps[0];
    const Expression operand = largest_access(ir::loads_in(first.value), first.reduced);
    if (section.own.empty() || !operand) continue;
    std::erase_if(wider.outer, [&](const Expression& axis) { return !ir::uses(operand, axis); });
  }
  for (Section& section : wider.sections) section.own = own_axes(section, wider.outer);
  const bool has_enough_rows = volume_of(wider.outer) >= kRowsToSpare;
  return has_enough_rows && bytes_between_sections(wider) <= kMostRowBytes / 8 ? wider : stage;
}

// Puts each reduction as early as what it reads allows, so that independent ones share a sweep.
void gather_reductions(std::vector<Step>& steps) {
  std::map<ir::Buffer, int> turns;  // odd for reductions
  for (const Step& step : steps) {
    const bool reduces = !step.reduced.empty();
    int turn = 0;
    for (const Expression& read : ir::loads_in(step.value)) {
      const auto known = turns.find(read->buffer);
      if (known != turns.end()) turn = std::max(turn, known->second + known->second % 2);
    }
    turns[step.element->buffer] = turn + (reduces ? 1 : 0);
  }
  std::ranges::stable_sort(steps, {},
                           [&](const Step& step) { return turns[step.element->buffer]; });
}

std::vector<Stage> fuse_rows(const std::vector<Stage>& stages, const MergeLimits& limits,
                             int multiprocessors) {
  StageList list;
  for (const Stage& stage : stages) {
    if (!list.try_merge(stage, [&](const Stage& candidate) {
          return rows_are_worth_merging(candidate, limits, multiprocessors);
        })) {
      list.append(stage);
    }
  }
  std::vector<Stage> fused;
  for (const Stage& stage : list.stages()) {
    fused.push_back(with_wider_rows(stage));
    for (Section& section : fused.back().sections) {
      if (section.own.empty()) gather_reductions(section.steps);
    }
  }
  return fused;
}

// Only outputs, and what another stage reads, reach global memory.
void add_stores(const lang::Program& program, std::vector<Stage>& stages) {
  std::set<ir::Buffer> read_elsewhere;
  for (const Stage& stage : stages) {
    for (const Expression& access : stage.accesses()) read_elsewhere.insert(access->buffer);
  }
  for (Stage& stage : stages) {
    for (Section& section : stage.sections) {
      for (Step& step : section.steps) {
        if (program.tensors[step.tensor].role == lang::Role::kOutput ||
            read_elsewhere.contains(step.element->buffer)) {
          step.stores = {step.element};
        }
      }
    }
  }
}

// Simplification can remove a tensor's last read, as when its guard is never true.
std::vector<Step> without_dead_steps(const lang::Program& program, const std::vector<Step>& steps) {
  std::set<ir::Buffer> needed;
  std::vector<Step> live;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (program.tensors[step->tensor].role != lang::Role::kOutput &&
        !needed.contains(step->element->buffer)) {
      continue;
    }
    for (const Expression& read : ir::loads_in(step->value)) needed.insert(read->buffer);
    live.push_back(*step);
  }
  std::reverse(live.begin(), live.end());
  return live;
}

}  // namespace

FusedProgram fuse(const lang::Program& program, const std::vector<Step>& steps, Fusion level,
                  int multiprocessors) {
  const std::vector<Step> live = without_dead_steps(program, steps);
  FusedProgram fused;
  if (level == Fusion::kNone) {
    for (const Step& step : live) fused.stages.push_back(stage_of(step));
  } else {
    fused = fuse_pointwise(program, live);
  }
  if (level >= Fusion::kRows) {
    const MergeLimits& limits = level == Fusion::kRows ? kCautiousLimits : kEagerLimits;
    fused.stages = fuse_rows(fused.stages, limits, multiprocessors);
  }
  add_stores(program, fused.stages);
  std::erase_if(fused.stages, [](const Stage& stage) {
    return std::ranges::all_of(stage.steps(),
                               [](const Step* step) { return step->stores.empty(); });
  });
  return fused;
}

}  // namespace tctune::codegen
