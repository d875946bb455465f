#include "tuner/measure/child/sampled_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "tuner/measure/manifest.h"

namespace tctune::measure {
namespace {

using Blocks = std::vector<emulator::WeightedBlock>;

// The expected instructions of one launch's sample.
constexpr double kSampleInstructions = 2e6;

bool fits(const v1::ResultHint& hint, const v1::Manifest& manifest, const lang::Program& program) {
  const int buffer = find_tensor(manifest, hint.buffer());
  const auto writer =
      std::ranges::find(program.statements, hint.tensor(), &lang::Statement::tensor);
  if (hint.launch() >= manifest.launches_size() || buffer < 0 ||
      is_input(manifest.tensors(buffer)) || writer == program.statements.end()) {
    return false;
  }
  const size_t room =
      bytes_of(manifest.tensors(buffer)) / reference::value_bytes(program.tensors[hint.tensor()]);
  return hint.parts() >= 1 && static_cast<size_t>(hint.parts()) <= room &&
         (hint.parts() == 1 || writer->reduction != lang::Reduction::kNone);
}

// Each block by itself, or with `whole_z` those that share x and y.
std::vector<Blocks> split_into_tiles(const Blocks& blocks, bool whole_z) {
  std::map<std::array<uint32_t, 3>, Blocks> by_index;
  for (const emulator::WeightedBlock& block : blocks) {
    by_index[{block.index.x, block.index.y, whole_z ? 0 : block.index.z}].push_back(block);
  }
  std::vector<Blocks> tiles;
  tiles.reserve(by_index.size());
  for (auto& [index, tile] : by_index) tiles.push_back(std::move(tile));
  return tiles;
}

class Sampler {
 public:
  Sampler(const EmulatorExecutor& executor, const Expectations& expectations,
          std::span<const v1::ResultHint> hints, reference::Pass pass, Patterns& patterns)
      : executor_(executor),
        manifest_(executor.manifest()),
        expectations_(expectations),
        hints_(hints),
        pass_(pass),
        patterns_(patterns) {
    for (const v1::PlanTensor& tensor : manifest_.tensors()) {
      buffers_.emplace_back(is_input(tensor) ? 0 : bytes_of(tensor));
      views_.push_back({is_input(tensor)
                            ? expectations.values(pass, expectations.position_of(tensor))
                            : buffers_.back().bytes()});
    }
  }

  SampledPass run() {
    for (int launch = 0; launch < manifest_.launches_size(); ++launch) check_launch(launch);
    return std::move(report_);
  }

 private:
  std::vector<SampledResult> prepare_results(int launch) {
    for (TensorView& view : views_) view.writable = false;
    std::vector<SampledResult> results;
    for (const v1::ResultHint& hint : hints_) {
      if (hint.launch() != launch) continue;
      const int buffer = find_tensor(manifest_, hint.buffer());
      views_[buffer].writable = true;
      results.emplace_back(hint, expectations_, pass_, buffers_[buffer], patterns_);
    }
    return results;
  }

  void check_launch(int launch) {
    std::vector<SampledResult> results = prepare_results(launch);
    const bool is_split = std::ranges::any_of(hints_, [&](const v1::ResultHint& hint) {
      return hint.launch() == launch && hint.parts() > 1;
    });
    const Blocks blocks = executor_.sample(launch, kSampleInstructions, is_split);
    report_.blocks_run += std::ssize(blocks);
    if (std::ssize(blocks) == product_of(manifest_.launches(launch).grid())) {
      report_.statistics.push_back(executor_.run_launch(launch, views_, {}));
      for (SampledResult& result : results) result.check_all();
    } else {
      // Statistics need the blocks in one run, and only separate runs show what each one writes.
      if (pass_ == reference::Pass::kRandom) {
        report_.statistics.push_back(executor_.run_launch(launch, views_, blocks));
        for (SampledResult& result : results) result.check_written();
      }
      if (pass_ != reference::Pass::kRandom ||
          std::ranges::any_of(results, &SampledResult::may_hide_gaps)) {
        check_tile_by_tile(launch, split_into_tiles(blocks, is_split), results);
      }
      for (SampledResult& result : results) result.fill_from_reference();
    }
    for (const SampledResult& result : results) {
      report_.worst_error = std::max(report_.worst_error, result.worst_error());
    }
  }

  void check_tile_by_tile(int launch, const std::vector<Blocks>& tiles,
                          std::vector<SampledResult>& results) {
    for (const Blocks& tile : tiles) {
      executor_.run_launch(launch, views_, tile);
      double weight = 0;
      for (const emulator::WeightedBlock& block : tile) weight += block.weight;
      for (SampledResult& result : results) result.check_tile(weight / std::ssize(tile));
    }
    const int64_t count = product_of(manifest_.launches(launch).grid()) / std::ssize(tiles.front());
    for (const SampledResult& result : results) {
      std::optional<Doubt> doubt = result.doubt(count);
      if (doubt && !(report_.doubt && report_.doubt->grave)) report_.doubt = std::move(doubt);
    }
  }

  const EmulatorExecutor& executor_;
  const v1::Manifest& manifest_;
  const Expectations& expectations_;
  const std::span<const v1::ResultHint> hints_;
  const reference::Pass pass_;
  Patterns& patterns_;
  std::vector<LazyBuffer> buffers_;  // both by position in the manifest
  std::vector<TensorView> views_;
  SampledPass report_;
};

}  // namespace

bool can_sample(const v1::Manifest& manifest, const Expectations& expectations,
                std::span<const v1::ResultHint> hints) {
  for (const v1::ResultHint& hint : hints) {
    if (fits(hint, manifest, expectations.program())) continue;
    throw std::invalid_argument(fmt::format("the stated result of launch {} does not fit '{}'",
                                            hint.launch() + 1, hint.buffer()));
  }
  std::map<std::string, const v1::ResultHint*> contents;
  for (int launch = 0; launch < manifest.launches_size(); ++launch) {
    for (const v1::ResultHint& hint : hints) {
      if (hint.launch() == launch) contents[hint.buffer()] = &hint;
    }
    for (const v1::Argument& argument : manifest.launches(launch).args()) {
      if (argument.has_tensor() && !contents.contains(argument.tensor()) &&
          !is_input(manifest.tensors(find_tensor(manifest, argument.tensor())))) {
        return false;
      }
    }
  }
  return std::ranges::all_of(manifest.tensors(), [&](const v1::PlanTensor& tensor) {
    if (!is_output(tensor)) return true;
    const v1::ResultHint* last = contents[tensor.name()];
    return last != nullptr && last->tensor() == expectations.position_of(tensor);
  });
}

SampledPass check_sample(const EmulatorExecutor& executor, const Expectations& expectations,
                         std::span<const v1::ResultHint> hints, reference::Pass pass,
                         Patterns& patterns) {
  return Sampler(executor, expectations, hints, pass, patterns).run();
}

}  // namespace tctune::measure
