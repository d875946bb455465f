#include "codegen/schedule/contraction_schedule.h"

#include "codegen/ir/index.h"
#include "codegen/schedule/elements.h"
#include "codegen/schedule/pipeline.h"
#include "codegen/schedule/split_reduction.h"
#include "codegen/schedule/warp_product.h"

namespace tctune::codegen {
namespace {

using ir::Block;
using ir::Expression;

// A block and the corner of its tile.
struct BlockTile {
  Expression block;
  Expression batch;
  Expression row;
  Expression column;

  const Expression& along(Side side) const { return side == Side::kRows ? row : column; }
};

class ContractionSchedule : public Schedule {
 public:
  ContractionSchedule(Stage stage, Contraction contraction, bool tensor_cores,
                      const Machine& machine)
      : stage_(std::move(stage)),
        contraction_(std::move(contraction)),
        tensor_cores_(tensor_cores),
        machine_(machine),
        batch_("batch", contraction_.batch),
        rows_("row", contraction_.rows),
        columns_("column", contraction_.columns),
        depth_("term", contraction_.depth),
        sources_(describe_operands()),
        choices_(contraction_, widths(), tensor_cores, machine) {}

  v1::Schedule kind() const override {
    return tensor_cores_ ? v1::SCHEDULE_TENSOR_CORES : v1::SCHEDULE_TILED;
  }
  void choose(Decisions& decisions) const override { choices_.decide(decisions); }

  LoopNest build(Decisions& decisions) const override {
    const ContractionMapping mapping = choices_.decide(decisions);
    const BlockTile tile = tile_result(mapping);
    const auto [part, steps] = split_depth(mapping);
    const Expression thread = ir::variable("thread", mapping.threads());
    const TileIndices indices = {ir::variable("tile_row", mapping.block.rows),
                                 ir::variable("tile_column", mapping.block.columns),
                                 ir::variable("tile_term", mapping.depth)};
    const std::unique_ptr<WarpProduct> product =
        tensor_cores_ ? make_tensor_core_tiles(contraction_, mapping, indices, thread,
                                               machine_.compute_capability)
                      : make_register_tiles(contraction_, mapping, indices, thread);

    LoopNest nest{.parts = ir::extent_of(part)};
    const Stage finishing = nest.parts > 1 ? first_pass(stage_, part) : stage_;
    Block body = product->start();
    body += reduce(mapping, tile, steps, indices, thread, *product, nest.names);
    body += ir::comment("Store the tile.");
    body += finish(finishing, mapping, tile, *product, nest.names);
    body = ir::loop(ir::LoopKind::kThread, thread, std::move(body));
    body = ir::loop(ir::LoopKind::kBlock, tile.block, std::move(body));
    nest.body = ir::loop(ir::LoopKind::kPart, part, std::move(body));
    return nest;
  }

 private:
  std::vector<OperandSource> describe_operands() const {
    std::vector<OperandSource> sources;
    sources.reserve(contraction_.operands.size());
    for (const Operand& operand : contraction_.operands) {
      sources.push_back(describe_operand(operand, batch_,
                                         operand.side == Side::kRows ? rows_ : columns_, depth_));
    }
    return sources;
  }

  Values widths() const {
    Values all;
    for (const OperandSource& source : sources_) all.push_back(source.width);
    return all;
  }

  // Blocks go down a group of rows before they move across, so that those running together share
  // their operands in L2.
  BlockTile tile_result(const ContractionMapping& mapping) const {
    const int64_t down = ir::divide_up(rows_.extent(), mapping.block.rows);
    const int64_t across = ir::divide_up(columns_.extent(), mapping.block.columns);
    int64_t group = std::min(mapping.group, down);
    while (down % group != 0) --group;
    const Expression block = ir::variable("block", batch_.extent() * down * across);
    const ir::Expressions place =
        ir::coordinates_of(block, {batch_.extent(), down / group, across, group});
    return {block, place[0], (place[1] * group + place[3]) * mapping.block.rows,
            place[2] * mapping.block.columns};
  }

  std::pair<Expression, StepRange> split_depth(const ContractionMapping& mapping) const {
    const int64_t whole = depth_.extent() / mapping.depth;
    const int64_t each = ir::divide_up(whole, mapping.split);
    const Expression part = ir::variable("part", whole == 0 ? 1 : ir::divide_up(whole, each));
    return {part,
            {.first = part * each,
             .count = ir::least(each, whole - part * each),
             .remainder = depth_.extent() % mapping.depth,
             .remainder_start = whole * mapping.depth,
             .takes_remainder = part >= ir::extent_of(part) - 1}};
  }

  Block reduce(const ContractionMapping& mapping, const BlockTile& tile, const StepRange& steps,
               const TileIndices& indices, const Expression& thread, const WarpProduct& product,
               ir::Names& names) const {
    Block block;
    ir::Expressions values;
    std::vector<OperandTile> tiles;
    for (OperandSource source : sources_) {
      source.value = ir::substitute(source.value, {{batch_.flat(), tile.batch}});
      values.push_back(source.value);
      if (mapping.slots == 0) continue;
      tiles.emplace_back(source, mapping, tile.along(source.side), thread,
                         OperandTile::Settings{tensor_cores_ || mapping.thread_depth > 1,
                                               machine_.compute_capability >= 80});
      block += ir::declare(tiles.back().buffer());
    }
    const Expression term = flattened(contraction_.term, {batch_, rows_, columns_, depth_});
    const auto accumulate = [&](const Expression& slot, const Expression& first_term,
                                int64_t depth) {
      const ir::Substitution place = {
          {batch_.flat(), tile.batch},
          {rows_.flat(), ir::least(tile.row + indices.row, rows_.extent() - 1)},
          {columns_.flat(), ir::least(tile.column + indices.column, columns_.extent() - 1)},
          {depth_.flat(), first_term + indices.depth}};
      // The remainder runs once, so unrolling it would only slow compiling.
      const bool is_short_tail = depth < mapping.depth && depth_.extent() > mapping.depth;
      StepOperands step{.term = ir::substitute(term, place),
                        .depth = depth,
                        .unroll = is_short_tail ? 1 : mapping.unroll};
      for (size_t position = 0; position < values.size(); ++position) {
        const Expression& across = indices.along(contraction_.operands[position].side);
        step.elements.push_back(tiles.empty()
                                    ? ir::substitute(values[position], place)
                                    : tiles[position].element(slot, across, indices.depth));
      }
      return product.accumulate(step, names);
    };
    return block += pipelined_steps(tiles, mapping, steps, accumulate, names);
  }

  Block finish(const Stage& stage, const ContractionMapping& mapping, const BlockTile& tile,
               const WarpProduct& product, ir::Names& names) const {
    std::vector<Step> steps;
    int stored_bytes = sizeof(double);
    for (const Step* step : stage.steps()) {
      if (!step->stores.empty())
        stored_bytes = std::min(stored_bytes, byte_size(step->element->type));
      const Step in_digits = map_step(
          *step, [&](const Expression& part) { return ir::substitute(part, contraction_.digits); });
      steps.push_back(flattened(in_digits, {batch_, rows_, columns_}));
    }
    return product.for_each_result(stored_bytes, [&](const ResultVector& result) {
      const Expression row = tile.row + result.row;
      const Expression column = tile.column + result.column;
      const Elements elements{
          .lane = result.lane,
          .position = {{batch_.flat(), tile.batch}, {rows_.flat(), row}, {columns_.flat(), column}},
          .guard = row < rows_.extent() && column < columns_.extent()};
      const Results reduced = {{stage.sole_reduction()->element->buffer, result.value}};
      return compute_steps(steps, elements, reduced, mapping.unroll, names);
    });
  }

  Stage stage_;
  Contraction contraction_;
  bool tensor_cores_;
  Machine machine_;
  AxisGroup batch_;
  AxisGroup rows_;
  AxisGroup columns_;
  AxisGroup depth_;
  std::vector<OperandSource> sources_;
  ContractionChoices choices_;
};

}  // namespace

std::unique_ptr<const Schedule> make_tiled_schedule(const Stage& stage,
                                                    const Contraction& contraction,
                                                    const Machine& machine) {
  return std::make_unique<ContractionSchedule>(stage, contraction, false, machine);
}

std::unique_ptr<const Schedule> make_tensor_core_schedule(const Stage& stage,
                                                          const Contraction& contraction,
                                                          const Machine& machine) {
  std::optional<Contraction> narrow =
      for_tensor_cores(contraction, machine.compute_capability, machine.allows_tf32);
  if (!narrow) return nullptr;
  return std::make_unique<ContractionSchedule>(stage, std::move(*narrow), true, machine);
}

}  // namespace tctune::codegen
