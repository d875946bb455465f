#include "codegen/schedule/team_reduction.h"

#include <algorithm>

#include "codegen/ir/index.h"
#include "codegen/schedule/decisions.h"
#include "codegen/schedule/stage.h"

namespace tctune::codegen {
namespace {

using ir::Expression;

// Combines the lanes whose numbers differ in the bits from `first` up to, but not, `end`.
ir::Block butterfly(lang::Reduction reduction, const Expression& total, int64_t first, int64_t end,
                    int64_t threads) {
  ir::Block block;
  for (int64_t distance = first; distance < end; distance *= 2) {
    block += ir::store(total, combine(reduction, total, ir::shuffle(total, distance, threads)));
  }
  return block;
}

}  // namespace

Expression Team::member() const { return thread / stride % size; }

ir::Block reduce_over_team(const Team& team, lang::Reduction reduction, const Expression& total,
                           const Expression& lane, ir::Names& names) {
  const int64_t threads = ir::extent_of(team.thread);
  const int64_t span = team.size * team.stride;
  ir::Block block = ir::unrolled(
      {lane}, butterfly(reduction, total, team.stride, std::min(span, kWarpSize), threads));
  const int64_t group_span = std::max(team.stride, kWarpSize);
  if (span <= group_span) return block;

  // The team spans several warps, which meet in shared memory.
  const int64_t groups = span / group_span;
  const ir::Buffer partial =
      ir::make_buffer(names.fresh("warp_totals"), total->type, ir::Space::kShared,
                      {threads / span, groups, team.stride * ir::extent_of(lane)});
  const auto slot = [&](const Expression& group) {
    return ir::load(partial, {team.thread / span, group,
                              team.thread % team.stride * ir::extent_of(lane) + lane});
  };
  const auto each_lane = [&](ir::Block body) {
    return ir::loop(ir::LoopKind::kVector, lane, std::move(body));
  };
  block += {ir::declare(partial),
            ir::when(team.thread % group_span < team.stride,
                     each_lane(ir::store(slot(team.thread % span / group_span), total))),
            ir::barrier()};

  // The members in one warp each take some groups, and then shuffle again.
  const int64_t readers = std::min(groups, group_span / team.stride);
  const Expression first = team.member() % readers;
  const Expression turn = ir::variable("turn", groups / readers);
  const Expression next = slot(turn * readers + first);
  block += {ir::unrolled({lane}, ir::store(total, identity_of(reduction, total->type))),
            ir::unrolled({turn}, each_lane(ir::store(total, combine(reduction, total, next)))),
            ir::unrolled({lane},
                         butterfly(reduction, total, team.stride, readers * team.stride, threads))};
  return block;
}

}  // namespace tctune::codegen
