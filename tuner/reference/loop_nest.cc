#include "tuner/reference/loop_nest.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace tctune::reference {
namespace {

using Halide::Func;
using Halide::RDom;
using Halide::TailStrategy;
using Halide::Var;
using Halide::VarOrRVar;

constexpr int kLanes = 8;
constexpr int kChunks = 16;  // of a reduction that has too few results to share out
constexpr int kTasks = 256;  // at most
constexpr int kNoAxis = -1;

int divide_up(int64_t a, int64_t b) { return static_cast<int>((a + b - 1) / b); }

// The size of nearly equal tiles that are multiples of `step`, and fit in the extent.
int tile_size(int64_t extent, int step, int largest) {
  for (int count = divide_up(extent, largest);; ++count) {
    const int size = divide_up(divide_up(extent, count), step) * step;
    if (size <= extent) return size;
  }
}

Halide::Tuple sealed_tuple(std::vector<Expr> values) {
  for (Expr& value : values) value = sealed(value);
  return Halide::Tuple(values);
}

void start(Func& total, const std::vector<Var>& at, const std::vector<Accumulator>& accumulators) {
  std::vector<Expr> identities;
  identities.reserve(accumulators.size());
  for (const auto& accumulator : accumulators) identities.push_back(accumulator.identity());
  total(at) = sealed_tuple(identities);
}

void accumulate(Func& total, const std::vector<Var>& at, const std::vector<Accumulator>& more) {
  std::vector<Expr> values = components_of(total(at));
  for (size_t part = 0; part < values.size(); ++part) {
    values[part] = more[part].combine(values[part], more[part].term);
  }
  total(at) = sealed_tuple(values);
}

class NestBuilder {
 public:
  NestBuilder(const lang::Statement& statement, const LoopNest& nest)
      : axes_(statement.axes), nest_(nest), variables_(axes_.size()), indices_(axes_.size()) {
    for (const int axis : nest.free_axes) {
      arguments_.insert(arguments_.begin(), variables_[axis]);
      indices_[axis] = variables_[axis];
      results_ *= extent(axis);
    }
    for (const int axis : nest.reduced_axes) terms_ *= extent(axis);
  }

  Func build(int64_t least_scheduled_work) {
    const bool is_scheduled = results_ * terms_ >= static_cast<double>(least_scheduled_work);
    if (is_scheduled) choose_axes();
    result_(arguments_) = sealed_tuple(nest_.finish(totals()));
    result_.compute_root();
    for (const int axis : nest_.free_axes)
      result_.bound(variables_[axis], 0, static_cast<int>(extent(axis)));
    if (chunked_axis_ != kNoAxis) {
      schedule_chunks();
    } else if (is_scheduled && !arguments_.empty()) {
      schedule_tiles();
    }
    if (lanes_ > 1) {
      partial_.vectorize(lane_).update().vectorize(lane_);
    }
    return result_;
  }

 private:
  int64_t extent(int axis) const { return axes_[axis].extent(); }
  bool is_free(int axis) const { return std::ranges::count(nest_.free_axes, axis) != 0; }
  int64_t steps(int axis) const {
    return axis == vector_axis_ ? extent(axis) / lanes_ : extent(axis);
  }
  int vector_width() const {
    return std::bit_floor<uint64_t>(std::min<int64_t>(kLanes, extent(vector_axis_)));
  }

  // Roughly, the instructions for a vector of terms.
  double cost_along(int axis) const {
    constexpr std::array<double, 4> kLoadCosts = {0, 1, 2, 8};
    double cost = 4;
    for (const Access& access : nest_.accesses) cost += kLoadCosts[static_cast<int>(access[axis])];
    const auto length = static_cast<double>(extent(axis));
    if (is_free(axis)) {
      return (cost + (axis == nest_.free_axes.back() ? 0 : 8 / terms_)) *
             std::max(1.0, kLanes / length);
    }
    if (length < kLanes) return std::numeric_limits<double>::infinity();
    return cost * (1 + kLanes * (std::fmod(length, kLanes) / length + 2 * kLanes / terms_));
  }

  void choose_axes() {
    double least = std::numeric_limits<double>::max();
    for (const auto* axes : {&nest_.reduced_axes, &nest_.free_axes}) {
      for (const int axis : *axes) {
        if (extent(axis) == 1 || cost_along(axis) > least) continue;
        least = cost_along(axis);
        vector_axis_ = axis;
      }
    }
    if (vector_axis_ == kNoAxis) return;
    if (!is_free(vector_axis_)) lanes_ = kLanes;
    if (results_ > (lanes_ > 1 ? kChunks : 4096)) return;
    const auto long_enough = std::ranges::find_if(
        nest_.reduced_axes, [&](int axis) { return steps(axis) >= 4 * kChunks; });
    if (long_enough != nest_.reduced_axes.end()) chunked_axis_ = *long_enough;
  }

  std::vector<Expr> totals() {
    if (nest_.reduced_axes.empty()) {
      std::vector<Expr> values;
      for (const auto& accumulator : nest_.terms(indices_)) values.push_back(accumulator.term);
      return values;
    }
    const bool has_partials = lanes_ > 1 || chunked_axis_ != kNoAxis;
    loops_ = reduction_loops(/*leftovers=*/false);
    std::vector<Accumulator> terms = nest_.terms(indices_);
    start(total_, arguments_, terms);
    if (has_partials) {
      std::vector<Var> at = arguments_;
      at.insert(at.begin(), lane_);
      at.push_back(chunk_);
      const int chunks = chunked_axis_ == kNoAxis ? 1 : kChunks;
      start(partial_, at, terms);
      accumulate(partial_, at, terms);
      partial_.bound(lane_, 0, lanes_);
      const RDom parts(0, lanes_, 0, chunks);
      std::vector<Expr> part(at.begin(), at.end());
      part.front() = parts.x;
      part.back() = parts.y;
      const std::vector<Expr> values = components_of(partial_(part));
      for (size_t index = 0; index < terms.size(); ++index) terms[index].term = values[index];
    }
    accumulate(total_, arguments_, terms);
    if (lanes_ > 1 && extent(vector_axis_) % lanes_ != 0) {
      reduction_loops(/*leftovers=*/true);
      accumulate(total_, arguments_, nest_.terms(indices_));
    }
    return components_of(total_(arguments_));
  }

  // Sets the reduced indices, to cover either whole vectors or the terms that those leave over.
  RDom reduction_loops(bool leftovers) {
    std::vector<int> order(nest_.reduced_axes.rbegin(), nest_.reduced_axes.rend());
    std::stable_partition(order.begin(), order.end(),
                          [&](int axis) { return axis == vector_axis_; });
    Halide::Region region;
    for (const int axis : order) {
      int64_t count = axis == chunked_axis_ ? divide_up(steps(axis), kChunks) : steps(axis);
      if (leftovers) count = axis == vector_axis_ ? extent(axis) % lanes_ : extent(axis);
      region.emplace_back(0, static_cast<int>(count));
    }
    RDom loops(region);
    for (int loop = 0; loop < loops.dimensions(); ++loop) {
      const int axis = order[loop];
      const auto last = static_cast<int>(steps(axis) - 1);
      Expr index = loops[loop];
      if (axis == chunked_axis_ && !leftovers) {
        index += chunk_ * region[loop].extent;
        loops.where(index <= last);
        index = min(index, last);
      }
      if (axis == vector_axis_)
        index = leftovers ? index + (last + 1) * lanes_ : index * lanes_ + lane_;
      indices_[axis] = index + static_cast<int>(axes_[axis].begin);
    }
    return loops;
  }

  // Puts the loops of the reduction around those given, innermost first.
  void reduce_around(Halide::Stage update, std::vector<VarOrRVar> order) const {
    for (int loop = 0; loop < loops_.dimensions(); ++loop) order.emplace_back(loops_[loop]);
    update.reorder(order);
  }

  void schedule_chunks() {
    partial_.compute_root().update().parallel(chunk_);
    const Var& inner = lanes_ > 1 ? lane_ : variables_[vector_axis_];
    reduce_around(partial_.update(), {inner});
    if (lanes_ == 1) partial_.update().vectorize(inner, vector_width(), TailStrategy::GuardWithIf);
  }

  // An axis along which neighbouring vectors share their reads, or the cache lines of those.
  int tile_axis() const {
    for (auto axis = nest_.free_axes.rbegin(); axis != nest_.free_axes.rend(); ++axis) {
      if (*axis == vector_axis_ || extent(*axis) == 1) continue;
      if (vector_axis_ != nest_.free_axes.back() && axis == nest_.free_axes.rbegin()) return *axis;
      for (const Access& access : nest_.accesses) {
        const bool shares_lines =
            access[vector_axis_] == Stride::kFar && access[*axis] == Stride::kUnit;
        const bool shares_reads =
            terms_ > 1 && access[vector_axis_] != Stride::kNone && access[*axis] == Stride::kNone;
        if (shares_lines || shares_reads) return *axis;
      }
    }
    return kNoAxis;
  }

  void schedule_tiles() {
    std::vector<VarOrRVar> order;  // innermost first
    std::vector<VarOrRVar> within_tile;
    double tiles = results_;
    const auto split = [&](int axis, int size) {
      const Var inner;
      result_.split(variables_[axis], variables_[axis], inner, size, TailStrategy::ShiftInwards);
      order.emplace_back(inner);
      within_tile.emplace_back(variables_[axis]);
      tiles = tiles / extent(axis) * divide_up(extent(axis), size);
    };
    const bool has_vectors = vector_axis_ != kNoAxis && lanes_ == 1;
    if (has_vectors) {
      const int second = tile_axis();
      // Each lane of a transposing read holds a cache line, and these often compete for one set.
      const int width = second == kNoAxis ? 512 : (terms_ > 1 ? 64 : 16);
      split(vector_axis_, tile_size(extent(vector_axis_), vector_width(), width));
      if (second != kNoAxis) split(second, tile_size(extent(second), 1, 1024 / width));
    }
    order.insert(order.end(), arguments_.begin(), arguments_.end());
    result_.reorder(order);
    if (has_vectors) result_.vectorize(order[0], vector_width());

    const Var& tile = arguments_[0];
    for (size_t outer = 1; outer < arguments_.size() && tiles < 0x1p30; ++outer) {
      result_.fuse(tile, arguments_[outer], tile);
    }
    if (tiles < 0x1p30) {
      const Var task;
      result_
          .split(tile, task, tile, divide_up(std::llround(tiles), kTasks),
                 TailStrategy::GuardWithIf)
          .parallel(task);
    } else {
      result_.parallel(arguments_.back());
    }

    if (nest_.reduced_axes.empty()) return;
    total_.compute_at(result_, tile);
    if (lanes_ > 1) {
      partial_.compute_at(result_, tile);
      reduce_around(partial_.update(), {lane_});
    } else if (has_vectors) {
      reduce_around(total_.update(), within_tile);
      total_.vectorize(within_tile[0], vector_width())
          .update()
          .vectorize(within_tile[0], vector_width());
    }
  }

  const std::vector<lang::Axis>& axes_;
  const LoopNest& nest_;
  std::vector<Var> variables_;  // by axis
  std::vector<Expr> indices_;   // by axis
  std::vector<Var> arguments_;
  double results_ = 1;
  double terms_ = 1;

  int vector_axis_ = kNoAxis;
  int lanes_ = 1;  // of partial totals, when the vector axis is a reduced one
  int chunked_axis_ = kNoAxis;

  Var lane_;
  Var chunk_;
  RDom loops_;
  Func partial_;
  Func total_;
  Func result_;
};

}  // namespace

std::vector<Access> accesses_of(const lang::Program& program, const lang::Statement& statement,
                                const lang::Node& node) {
  const IndexArithmetic indices(statement);
  std::vector<Access> accesses;
  for_each_node(node, [&](const lang::Node& read) {
    if (read.operation != lang::Operation::kRead) return;
    const auto& shape = program.tensors[read.integer].shape;
    Access& access = accesses.emplace_back();
    for (int axis = 0; axis < std::ssize(statement.axes); ++axis) {
      double step = 0;
      for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
        step = step * shape[dimension] +
               std::abs(indices.slope(*read.operands[dimension], axis).value_or(kLanes));
      }
      access.push_back(static_cast<Stride>(std::min(step, 3.0)));
    }
  });
  return accesses;
}

Func build_loops(const lang::Statement& statement, const LoopNest& nest,
                 int64_t least_scheduled_work) {
  return NestBuilder(statement, nest).build(least_scheduled_work);
}

std::vector<Expr> components_of(const Halide::FuncRef& call) {
  if (call.size() == 1) return {call};
  return Halide::Tuple(call).as_vector();
}

}  // namespace tctune::reference
