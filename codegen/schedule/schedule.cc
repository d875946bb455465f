#include "codegen/schedule/schedule.h"

#include <algorithm>

#include "codegen/schedule/contraction_schedule.h"
#include "codegen/schedule/cooperative_schedule.h"
#include "codegen/schedule/general_schedule.h"
#include "codegen/schedule/row_layout.h"
#include "codegen/schedule/staged_schedule.h"

namespace tctune::codegen {
namespace {

// Below this many terms a kernel costs about one launch, however it is mapped.
constexpr double kLaunchBoundTerms = 0x1p22;
// A contraction with a narrower side has too little reuse for tiles to be sure to win.
constexpr int64_t kNarrowSide = 4;
constexpr int64_t kWideSide = 16;
// Reductions this short are over before threads could share them.
constexpr int64_t kShortReduction = 8;

}  // namespace

std::vector<Candidate> schedules_for(const Stage& stage, const Machine& machine) {
  std::vector<Candidate> candidates;
  const auto add = [&](std::unique_ptr<const Schedule> schedule, bool promising) {
    if (schedule) candidates.push_back({std::move(schedule), promising});
  };
  if (!stage.is_elementwise()) {
    add(make_cooperative_schedule(stage, machine), true);
    return candidates;
  }

  int64_t longest = 1;
  for (const Step* step : stage.steps()) longest = std::max(longest, volume_of(step->reduced));
  const int64_t rows = volume_of(stage.outer);
  const bool is_small = static_cast<double>(rows * longest) <= kLaunchBoundTerms;
  const bool rows_fill_gpu = rows >= machine.multiprocessors * machine.threads_per_multiprocessor;

  const Step* reduction = stage.sole_reduction();
  const std::optional<Contraction> contraction =
      reduction != nullptr ? find_contraction(*reduction, stage.outer) : std::nullopt;
  const int64_t side =
      contraction ? std::min(volume_of(contraction->rows), volume_of(contraction->columns)) : 0;
  const auto add_contractions = [&] {
    if (!contraction) return;
    add(make_tensor_core_schedule(stage, *contraction, machine), true);
    add(make_tiled_schedule(stage, *contraction, machine),
        is_small || side < kWideSide || candidates.empty());
  };

  if (side >= kNarrowSide) add_contractions();
  const bool others_can_win = is_small || side < kWideSide;
  add(make_staged_schedule(stage, machine), others_can_win);
  const bool threads_take_rows =
      longest <= kShortReduction || (rows_fill_gpu && rows_lie_side_by_side(stage));
  if (threads_take_rows) add(make_general_schedule(stage, machine), others_can_win);
  if (longest > 1) add(make_cooperative_schedule(stage, machine), others_can_win);
  if (!threads_take_rows) {
    add(make_general_schedule(stage, machine), others_can_win && (is_small || rows_fill_gpu));
  }
  if (side < kNarrowSide) add_contractions();
  return candidates;
}

}  // namespace tctune::codegen
