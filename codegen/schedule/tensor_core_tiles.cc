// The fragment layouts are those of mma.m16n8k16 and mma.m16n8k8 in the PTX ISA. Lane l holds the
// sums of rows l / 4 and l / 4 + 8, in columns 2 * (l % 4) and the next.

#include "codegen/ir/index.h"
#include "codegen/schedule/warp_product.h"

namespace tctune::codegen {
namespace {

using ir::Block;
using ir::Expression;

// Operands are loaded for 16 rows or columns at a time, into four registers.
constexpr int64_t kSide = 16;

class TensorCoreTiles : public WarpProduct {
 public:
  TensorCoreTiles(const Contraction& contraction, const ContractionMapping& mapping,
                  TileIndices indices, Expression thread, int compute_capability)
      : mapping_(mapping),
        indices_(std::move(indices)),
        thread_(std::move(thread)),
        type_(contraction.operands[0].value->type),
        fragment_depth_(type_ == ScalarType::kFloat32 ? 8 : 16),
        product_depth_(compute_capability >= 80 ? fragment_depth_ : 8),
        row_(ir::variable("i", mapping.warp.rows / kSide)),
        column_(ir::variable("j", mapping.warp.columns / 8)),
        totals_(ir::make_buffer("totals", ScalarType::kFloat32, ir::Space::kRegister,
                                {ir::extent_of(row_), ir::extent_of(column_), 4})) {}

  Block start() const override {
    const Expression slot = ir::variable("slot", 4);
    return {ir::declare(totals_),
            ir::unrolled({row_, column_, slot}, ir::store(ir::load(totals_, {row_, column_, slot}),
                                                          ir::zero(ScalarType::kFloat32)))};
  }

  Block accumulate(const StepOperands& step, ir::Names& names) const override {
    const Expression depth = ir::variable("k", ir::divide_up(step.depth, fragment_depth_));
    const auto fragments = [&](const char* name, Side side) {
      return ir::make_buffer(names.fresh(name), ScalarType::kUInt32, ir::Space::kRegister,
                             {mapping_.warp.along(side) / kSide * 4});
    };
    const ir::Buffer rows = fragments("row_fragments", Side::kRows);
    const ir::Buffer columns = fragments("column_fragments", Side::kColumns);
    // Turing multiplies 8 terms at a time, so it takes each fragment in two halves.
    const Expression half = ir::variable("half", fragment_depth_ / product_depth_);
    const ir::Statement product{
        .kind = ir::Kind::kMultiplyMatrices,
        .operands = {ir::load(totals_, {row_, column_, 0}), ir::load(rows, {row_ * 4 + half * 2}),
                     ir::load(columns, {column_ * 2 + half})},
        .count = product_depth_,
        .type = type_};
    const Block body = {
        load_fragments(rows, Side::kRows, step.elements[0], depth * fragment_depth_),
        load_fragments(columns, Side::kColumns, step.elements[1], depth * fragment_depth_),
        ir::unrolled({half, row_, column_}, product)};
    return ir::loop(ir::LoopKind::kSerial, depth, body,
                    ir::divide_up(step.unroll, fragment_depth_));
  }

  Block for_each_result(int stored_bytes,
                        const std::function<Block(const ResultVector&)>& use) const override {
    const Expression half = ir::variable("half", 2);
    const Expression lane = ir::variable("lane", 2);
    const Expression row = warp_origin(mapping_, thread_, Side::kRows) + row_ * kSide + half * 8 +
                           thread_ % kWarpSize / 4;
    const Expression first_column = warp_origin(mapping_, thread_, Side::kColumns);
    const auto total = [&](const Expression& column) {
      return ir::load(totals_, {row_, column, half * 2 + lane});
    };
    if (stored_bytes >= 4) {
      const Expression column = first_column + column_ * 8 + thread_ % 4 * 2 + lane;
      return ir::unrolled({row_, half, column_}, use({row, column, lane, total(column_)}));
    }
    // Eight narrow results would fill half a sector. So neighbouring lanes trade, the even one
    // taking four columns of one product and the odd one four of the next.
    const Expression pair = ir::variable("j", ir::extent_of(column_) / 2);
    const Expression wide_lane = ir::variable("lane", 4);
    const Expression is_even = thread_ % 2 < 1;
    const ir::Buffer traded =
        ir::make_buffer("traded", ScalarType::kFloat32, ir::Space::kRegister, {4});
    const Expression given = ir::select(is_even, total(pair * 2 + 1), total(pair * 2));
    const Expression taken = ir::named_value("taken", ScalarType::kFloat32);
    const Block trade = {
        ir::let(taken, ir::shuffle(given, 1, kWarpSize)),
        ir::store(ir::load(traded, {lane}), ir::select(is_even, total(pair * 2), taken)),
        ir::store(ir::load(traded, {lane + 2}), ir::select(is_even, taken, total(pair * 2 + 1)))};
    const Expression column =
        first_column + pair * kSide + thread_ % 2 * 8 + thread_ / 2 % 2 * 4 + wide_lane;
    return ir::unrolled({row_, half, pair},
                        {ir::declare(traded), ir::unrolled({lane}, trade),
                         use({row, column, wide_lane, ir::load(traded, {wide_lane})})});
  }

 private:
  Block load_fragments(const ir::Buffer& fragments, Side side, const Expression& element,
                       const Expression& first_term) const {
    const Expression group = ir::variable("group", fragments->shape[0] / 4);
    // A square is four quarters, one for each register. Those of the rows advance along the side
    // first, and those of the columns along the depth.
    const auto at = [&](const Expression& quarter, const Expression& across,
                        const Expression& deep) {
      const Expression side_half = side == Side::kRows ? quarter % 2 : quarter / 2;
      const Expression depth_half = side == Side::kRows ? quarter / 2 : quarter % 2;
      return ir::substitute(
          element, {{indices_.along(side),
                     warp_origin(mapping_, thread_, side) + group * kSide + side_half * 8 + across},
                    {indices_.depth, first_term + depth_half * (fragment_depth_ / 2) + deep}});
    };
    const Expression lane = thread_ % kWarpSize;
    Block load;
    if (type_ == ScalarType::kFloat32) {
      const Expression quarter = ir::variable("quarter", 4);
      const Expression value =
          ir::operation(ir::Op::kToTf32, ScalarType::kUInt32, {at(quarter, lane / 4, lane % 4)});
      load = ir::unrolled({quarter}, ir::store(ir::load(fragments, {group * 4 + quarter}), value));
    } else {
      // Each lane names one row of one quarter, as it lies in shared memory.
      const bool depth_is_contiguous = ir::uses(element->operands.back(), indices_.depth);
      load = ir::instruction(
          depth_is_contiguous ? ir::Kind::kLoadMatrices : ir::Kind::kLoadMatricesTransposed,
          {ir::load(fragments, {group * 4}),
           depth_is_contiguous ? at(lane / 8, lane % 8, 0) : at(lane / 8, 0, lane % 8)});
    }
    return {ir::declare(fragments), ir::unrolled({group}, load)};
  }

  ContractionMapping mapping_;
  TileIndices indices_;
  Expression thread_;
  ScalarType type_;
  int64_t fragment_depth_;
  int64_t product_depth_;
  Expression row_;
  Expression column_;
  ir::Buffer totals_;
};

}  // namespace

std::unique_ptr<WarpProduct> make_tensor_core_tiles(const Contraction& contraction,
                                                    const ContractionMapping& mapping,
                                                    const TileIndices& indices,
                                                    const Expression& thread,
                                                    int compute_capability) {
  return std::make_unique<TensorCoreTiles>(contraction, mapping, indices, thread,
                                           compute_capability);
}

}  // namespace tctune::codegen
