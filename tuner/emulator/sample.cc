#include <algorithm>

#include "tuner/emulator/emulator.h"

namespace tctune::emulator {
namespace {

// Blocks along one axis that are likely to do the same work.
struct Stretch {
  uint32_t first = 0;
  uint32_t count = 1;
};

// The last block of an axis may be ragged, and the rest are alike.
std::vector<Stretch> split_axis(uint32_t size) {
  if (size == 1) return {{0, 1}};
  return {{0, size - 1}, {size - 1, 1}};
}

// A box of like blocks.
struct Stratum {
  Stretch x, y, z;

  int64_t size() const { return int64_t{x.count} * y.count * z.count; }

  // The `turn`th of a sequence of points that spreads evenly, and starts at the box's corner.
  // Irrational steps keep it from falling in with any tiling of a flattened grid.
  Dim3 pick(int64_t turn) const {
    const auto along = [turn](Stretch axis, double step) {
      const double position = turn * step;
      return axis.first +
             static_cast<uint32_t>((position - static_cast<int64_t>(position)) * axis.count);
    };
    return {along(x, 0.6180339887), along(y, 0.7548776662), along(z, 0.5698402910)};
  }
};

std::vector<Stratum> split_grid(Dim3 grid) {
  std::vector<Stratum> strata;
  for (const Stretch z : split_axis(grid.z)) {
    for (const Stretch y : split_axis(grid.y)) {
      for (const Stretch x : split_axis(grid.x)) strata.push_back({x, y, z});
    }
  }
  return strata;
}

// Weights are whole numbers, so that weighted counts add up exactly in any order.
void sample_stratum(const Stratum& stratum, int64_t wanted, bool holds_origin,
                    std::vector<WeightedBlock>& sample) {
  std::vector<Dim3> picks;
  wanted = std::min(wanted, stratum.size());
  for (int64_t turn = holds_origin ? 0 : 1; std::ssize(picks) < wanted && turn < 8 * wanted;
       ++turn) {
    const Dim3 index = stratum.pick(turn);
    if (std::ranges::find(picks, index) == picks.end()) picks.push_back(index);
  }
  int64_t left = stratum.size();
  for (int64_t index = 0; index < std::ssize(picks); ++index) {
    // The first block of a grid often has a border of its own, so it stands only for itself.
    const bool alone = holds_origin && index == 0 && picks.size() > 1;
    const int64_t weight = alone ? 1 : left / (std::ssize(picks) - index);
    sample.push_back({picks[index], static_cast<double>(weight)});
    left -= weight;
  }
}

std::vector<WeightedBlock> every_block(Dim3 grid) {
  std::vector<WeightedBlock> blocks;
  for (uint32_t z = 0; z < grid.z; ++z) {
    for (uint32_t y = 0; y < grid.y; ++y) {
      for (uint32_t x = 0; x < grid.x; ++x) blocks.push_back({{x, y, z}});
    }
  }
  return blocks;
}

}  // namespace

std::vector<WeightedBlock> sample_blocks(Dim3 grid, const SampleOptions& options) {
  if (grid.count() <= std::max(options.blocks, 1)) return every_block(grid);
  std::vector<WeightedBlock> sample;
  if (options.whole_z && grid.z > 1) {
    const int columns = std::max<int64_t>(options.blocks / int64_t{grid.z}, 1);
    const std::vector<WeightedBlock> plane =
        sample_blocks({grid.x, grid.y, 1}, {.blocks = columns});
    for (uint32_t z = 0; z < grid.z; ++z) {
      for (const auto& [index, weight] : plane) sample.push_back({{index.x, index.y, z}, weight});
    }
    return sample;
  }
  // The first stratum is the interior, which gets whatever the edges leave.
  const std::vector<Stratum> strata = split_grid(grid);
  const int64_t inner = std::max<int64_t>(options.blocks - std::ssize(strata) + 1, 2);
  sample_stratum(strata[0], inner, true, sample);
  for (size_t index = 1; index < strata.size(); ++index) {
    sample_stratum(strata[index], 1, false, sample);
  }
  return sample;
}

}  // namespace tctune::emulator
