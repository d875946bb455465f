#include "codegen/schedule/staged_schedule.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "codegen/ir/access.h"
#include "codegen/ir/index.h"
#include "codegen/schedule/axis_group.h"
#include "codegen/schedule/elements.h"
#include "codegen/schedule/footprint.h"
#include "codegen/schedule/general_schedule.h"
#include "codegen/schedule/prefetch.h"

namespace tctune::codegen {
namespace {

using ir::Block;
using ir::Expression;

// A shorter run of rows would leave most of a warp idle.
constexpr int64_t kShortestRun = 8;
// Staging must spare each element of the box this many loads.
constexpr double kLeastReuse = 1.5;
constexpr int64_t kLargestUsualBoxBytes = 32 << 10;
constexpr int64_t kCopyBytesInFlight = 128;

struct Tile {
  int64_t y = 1;
  int64_t x = 1;
  int64_t thread_y = 1;
  int64_t thread_x = 1;
  int64_t copy_width = 1;
  int64_t unroll = 1;

  int64_t threads() const { return y / thread_y * (x / thread_x); }
};

bool is_transposed(const Footprint& footprint) {
  const Footprint::Dimension& last = footprint.dimensions.back();
  return last.x_step == 0 && last.y_step == 1 &&
         std::ranges::any_of(footprint.dimensions,
                             [](const Footprint::Dimension& other) { return other.x_step > 0; });
}

// The axis along which the largest input that is laid out across `x` is contiguous.
Expression transposed_axis(const Stage& stage, const Expression& x) {
  Expression found;
  int64_t largest = 0;
  for (const Expression& access : stage.accesses()) {
    if (ir::typical_stride(access, x) <= 1 || access->buffer->bytes() <= largest) continue;
    for (const Expression& axis : stage.outer) {
      if (ir::typical_stride(access, axis) != 1 || ir::extent_of(axis) < kShortestRun) continue;
      found = axis;
      largest = access->buffer->bytes();
    }
  }
  return found;
}

// The threads of the block fill the first `length` columns of `box` from the tensor, a vector each,
// in the tensor's order.
Block copy_box(const ir::Buffer& tensor, const ir::Expressions& origin, const ir::Buffer& box,
               int64_t length, int64_t width, const Expression& thread, ir::Names& names) {
  const int64_t vectors = element_count(box->shape) / width;
  const int64_t passes = ir::divide_up(vectors, ir::extent_of(thread));
  const int64_t rounds =
      ir::divide_up(passes * width * std::max(4, byte_size(box->type)), kCopyBytesInFlight);
  const Expression round = ir::variable("round", rounds);
  Elements elements{.pass = ir::variable("pass", ir::divide_up(passes, rounds)),
                    .lane = ir::variable("lane", width)};
  const Expression vector =
      (round * ir::extent_of(elements.pass) + elements.pass) * ir::extent_of(thread) + thread;

  const ir::Expressions within = ir::coordinates_of(vector * width + elements.lane, box->shape);
  elements.guard = vector < vectors && within.back() < length;
  ir::Expressions source;
  for (const Expression& start : origin) source.push_back(start + within[source.size()]);
  const Expression value =
      ir::select(is_inside(tensor, source), ir::load(tensor, source), ir::zero(tensor->type));
  const Block copy = elements.for_each(ir::store(ir::load(box, within), value));
  return ir::loop(ir::LoopKind::kSerial, round, with_loads_first(copy, names));
}

int64_t copy_width(const ir::Buffer& tensor, const ir::Expressions& origin, int64_t most) {
  int64_t width = std::gcd(most, ir::kWidestAccessBytes / byte_size(tensor->type));
  return std::gcd(std::gcd(width, tensor->shape.back()), ir::known_divisor(origin.back()));
}

// Rows of whole warps need no division to copy, and share their addresses when swizzled. That is
// worth a few idle lanes.
int64_t pitch_for(int64_t length, int64_t width) {
  const int64_t padded = ir::round_up(length, kWarpSize * width);
  return 5 * padded <= 6 * length ? padded : length;
}

class StagedSchedule : public Schedule {
 public:
  StagedSchedule(Stage stage, const Machine& machine)
      : stage_(std::move(stage)), machine_(machine) {
    x_ = stage_.outer.back();
    y_ = transposed_axis(stage_, x_);
    if (!y_) y_ = stage_.outer.size() > 1 ? stage_.outer.end()[-2] : Expression(0);
    const int64_t tile_y = std::min<int64_t>(ir::extent_of(y_), 8);
    const int64_t tile_x = std::min(ir::extent_of(x_), kWarpSize);
    for (const Footprint& footprint : find_footprints(stage_, y_, x_)) {
      if (footprint.dimensions.empty()) continue;
      double cells = 1;
      for (const int64_t extent : footprint.box(tile_y, tile_x))
        cells *= static_cast<double>(extent);
      const double reuse = static_cast<double>(footprint.reads_per_row * tile_y * tile_x) / cells;
      const Footprint::Dimension& last = footprint.dimensions.back();
      const bool is_window =
          last.x_step > 0 && footprint.reads_per_row > 1 && reuse >= kLeastReuse &&
          footprint.box(1, 1) != std::vector<int64_t>(footprint.dimensions.size(), 1);
      if (cells * byte_size(footprint.tensor->type) > kLargestUsualBoxBytes) continue;
      if (!is_window && !(is_transposed(footprint) && reuse >= 0.5)) continue;
      transposes_ |= is_transposed(footprint);
      footprints_.push_back(footprint);
    }
    const Expression output = largest_access(stage_.steps().back()->stores, {x_});
    if (output) store_width_ = vector_width_along(output, AxisGroup("x", {x_}));
  }

  bool is_useful() const {
    return !footprints_.empty() && shared_bytes({}) <= kLargestUsualBoxBytes;
  }

  v1::Schedule kind() const override { return v1::SCHEDULE_STAGED; }
  void choose(Decisions& decisions) const override { decide(decisions); }

  LoopNest build(Decisions& decisions) const override {
    const Tile tile = decide(decisions);
    ir::Expressions others = stage_.outer;
    std::erase_if(others, [&](const Expression& axis) { return axis == x_ || axis == y_; });
    const AxisGroup planes("plane", others);
    const Values tiles = {planes.extent(), ir::divide_up(ir::extent_of(y_), tile.y),
                          ir::divide_up(ir::extent_of(x_), tile.x)};
    const Expression block = ir::variable("block", element_count(tiles));
    const Expression thread = ir::variable("thread", tile.threads());
    const ir::Expressions corner = ir::coordinates_of(block, tiles);

    // Neighbouring rows of a window share reads. Those of a transpose would share banks.
    Elements elements{.pass = ir::variable("pass", tile.thread_y),
                      .lane = ir::variable("lane", tile.thread_x)};
    const Expression thread_row = thread / (tile.x / tile.thread_x);
    const Expression local_y = transposes_ ? elements.pass * (tile.y / tile.thread_y) + thread_row
                                           : thread_row * tile.thread_y + elements.pass;
    const Expression local_x = thread % (tile.x / tile.thread_x) * tile.thread_x + elements.lane;
    const Expression y = corner[1] * tile.y + local_y;
    const Expression x = corner[2] * tile.x + local_x;
    elements.position = {{planes.flat(), corner[0]}, {y_, y}, {x_, x}};
    // Testing the column outside the passes keeps them in one piece, where they can share loads.
    const Expression has_column = ir::substitute(x, {{elements.lane, 0}}) < ir::extent_of(x_);
    elements.guard = y < ir::extent_of(y_) && x < ir::extent_of(x_);
    const Expression last_y = ir::substitute(y, {{elements.pass, tile.thread_y - 1}});

    LoopNest nest;
    Block body;
    std::vector<Step> steps = stage_.sections[0].steps;
    for (const Footprint& footprint : footprints_) {
      ir::Expressions origin;
      for (const Footprint::Dimension& dimension : footprint.dimensions) {
        origin.push_back(ir::substitute(
            flattened(dimension.origin, {planes}),
            {{planes.flat(), corner[0]}, {y_, corner[1] * tile.y}, {x_, corner[2] * tile.x}}));
      }
      const int64_t width = copy_width(footprint.tensor, origin, tile.copy_width);
      Values shape = box_of(footprint, tile);
      const int64_t length = ir::round_up(shape.back(), width);
      shape.back() = pitch_for(length, width);
      const ir::Buffer box = ir::make_buffer(footprint.tensor->name + "_tile",
                                             footprint.tensor->type, ir::Space::kShared, shape);
      body += {ir::declare(box),
               copy_box(footprint.tensor, origin, box, length, width, thread, nest.names)};
      for (Step& step : steps) {
        step.value = ir::replace(step.value, [&](const Expression& node) -> Expression {
          if (node->op != ir::Op::kLoad || node->buffer != footprint.tensor) return {};
          return ir::load(box, footprint.position(node, local_y, local_x));
        });
      }
    }
    for (Step& step : steps) step = flattened(step, {planes});
    const Block compute = compute_steps(steps, elements, {}, tile.unroll, nest.names);
    const bool has_ragged_rows = ir::extent_of(y_) % tile.y != 0 && tile.thread_y > 1;
    body += {ir::barrier(),
             ir::when(has_column, has_ragged_rows
                                      ? ir::when(last_y < ir::extent_of(y_), compute, compute)
                                      : compute)};
    nest.body = ir::loop(ir::LoopKind::kBlock, block,
                         ir::loop(ir::LoopKind::kThread, thread, std::move(body)));
    return nest;
  }

 private:
  Values box_of(const Footprint& footprint, const Tile& tile) const {
    return footprint.box(std::min(tile.y, ir::extent_of(y_)), std::min(tile.x, ir::extent_of(x_)));
  }

  int64_t shared_bytes(const Tile& tile) const {
    int64_t bytes = 0;
    for (const Footprint& footprint : footprints_) {
      Values shape = box_of(footprint, tile);
      const int size = byte_size(footprint.tensor->type);
      shape.back() = ir::round_up(shape.back(), ir::kWidestAccessBytes / size) * 6 / 5;
      bytes += element_count(shape) * size;
    }
    return bytes;
  }

  // Of the offers near `wanted`, the one that wastes the least of its last tile.
  static int64_t best_fit(const Values& offered, int64_t extent, int64_t wanted) {
    int64_t best = wanted;
    double least_cost = 1e9;
    for (const int64_t size : offered) {
      const double cost =
          static_cast<double>(ir::round_up(extent, size)) / static_cast<double>(extent) +
          0.1 * std::abs(std::log2(static_cast<double>(size) / static_cast<double>(wanted)));
      if (cost < least_cost) std::tie(best, least_cost) = std::pair(size, cost);
    }
    return best;
  }

  Tile decide(Decisions& decisions) const {
    require(decisions.pinned("use_shared_memory") != 0, "the staged schedule needs shared memory");
    const int64_t height = ir::extent_of(y_);
    const int64_t length = ir::extent_of(x_);
    const int64_t most_rows = decisions.pinned("use_registers") == 0 ? 1 : 8;
    Tile tile;
    tile.copy_width = decisions.keep("vector_width").value_or(ir::kWidestAccessBytes);
    tile.thread_x = decisions.pick(
        "thread_tile.1", doublings(1, transposes_ ? std::min(store_width_, tile.copy_width) : 1),
        store_width_);
    const int64_t run =
        transposes_ ? 8 * tile.thread_x : std::min(kWarpSize, power_of_two_above(length));
    const int64_t longest = height == 1 ? 1024 : 256;
    const Values lengths =
        keep_if(doublings(run, std::min(longest, 2 * length - 1)), [&](int64_t x) {
          const Tile trial{.x = x, .thread_x = tile.thread_x};
          return x == run ||
                 (trial.threads() <= kMostThreads && shared_bytes(trial) <= kLargestUsualBoxBytes);
        });
    const int64_t usual_length = transposes_ ? std::max(run, kWarpSize) : longest / 2;
    tile.x = decisions.pick("tile.1", lengths, best_fit(lengths, length, usual_length));

    Values thread_heights = doublings(1, std::min(most_rows, height));
    if (const int64_t snug = ir::divide_up(height, ir::divide_up(height, most_rows));
        !transposes_) {
      thread_heights.push_back(snug);
    }
    const int64_t pinned_height = decisions.pinned("tile.0").value_or(0);
    tile.thread_y = decisions.pick(
        "thread_tile.0", keep_if(thread_heights, [&](int64_t y) { return pinned_height % y == 0; }),
        transposes_ ? 4 : best_fit(thread_heights, height, 8));
    const auto fits = [&](int64_t y) {
      Tile trial = tile;
      trial.y = y;
      return y % tile.thread_y == 0 && tile.x % tile.thread_x == 0 &&
             decisions.block_allows(trial.threads()) &&
             shared_bytes(trial) <= machine_.shared_bytes_per_block * 3 / 4;
    };
    const Values heights =
        keep_if(doublings(tile.thread_y, std::min<int64_t>(128, 2 * height - 1)), fits);
    const int64_t rows_for_block = std::max<int64_t>(
        1, (transposes_ ? 128 : 256) / std::max<int64_t>(1, tile.x / tile.thread_x));
    tile.y = decisions.pick("tile.0", heights,
                            best_fit(heights, height, tile.thread_y * rows_for_block));
    require(fits(tile.y) && tile.thread_y * tile.thread_x <= 256,
            "the staged schedule needs a tile [y, x] that is a multiple of thread_tile, and that "
            "fits the block and shared memory");
    tile.unroll = pick_serial_unroll(stage_, decisions);
    return tile;
  }

  Stage stage_;
  Machine machine_;
  Expression y_;
  Expression x_;
  std::vector<Footprint> footprints_;
  bool transposes_ = false;
  int64_t store_width_ = 1;
};

}  // namespace

std::unique_ptr<const Schedule> make_staged_schedule(const Stage& stage, const Machine& machine) {
  if (stage.outer.empty() || ir::extent_of(stage.outer.back()) < kShortestRun) return nullptr;
  auto schedule = std::make_unique<StagedSchedule>(stage, machine);
  return schedule->is_useful() ? std::move(schedule) : nullptr;
}

}  // namespace tctune::codegen
