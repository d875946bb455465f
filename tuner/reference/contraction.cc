#include "tuner/reference/contraction.h"

#include <algorithm>
#include <array>
#include <utility>

#include "tuner/reference/loop_nest.h"

namespace tctune::reference {
namespace {

using Halide::Func;
using Halide::RDom;
using Halide::TailStrategy;
using Halide::Var;

// The register tile fills twelve 256-bit registers with float64 sums.
constexpr int kTileRows = 6;
constexpr int kTileColumns = 8;
// A block of the packed rows fits the second-level cache.
constexpr int kBlockRows = 144;
constexpr int kBlockDepth = 256;

int divide_up(int a, int b) { return (a + b - 1) / b; }

// Several axes taken as one.
struct Group {
  std::vector<int> axes;  // outermost first
  double size = 1;

  void add(int axis, const lang::Statement& statement) {
    axes.push_back(axis);
    size *= static_cast<double>(statement.axes[axis].extent());
  }

  int count() const { return static_cast<int>(size); }

  // Positions in the padding repeat the last one.
  void unflatten(const Expr& position, const lang::Statement& statement,
                 std::vector<Expr>& indices) const {
    Expr rest = min(position, count() - 1);
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      const auto extent = static_cast<int>(statement.axes[*axis].extent());
      indices[*axis] = (*axis == axes.front() ? rest : rest % extent) +
                       static_cast<int>(statement.axes[*axis].begin);
      rest /= extent;
    }
  }

  Expr flatten(const lang::Statement& statement, const std::vector<Expr>& indices) const {
    Expr position = 0;
    for (const int axis : axes)
      position = position * static_cast<int>(statement.axes[axis].extent()) + indices[axis];
    return position;
  }
};

class Contraction {
 public:
  Contraction(const Context& context, const lang::Statement& statement)
      : context_(context), statement_(statement), model_(context, statement) {
    const std::set<int> first = axes_of(*statement.value->operands[0]);
    const std::set<int> second = axes_of(*statement.value->operands[1]);
    for (int axis = 0; axis < std::ssize(statement.axes); ++axis) {
      if (axis >= rank_of(context.program, statement)) {
        depth_.add(axis, statement);
      } else if (first.contains(axis) == second.contains(axis)) {
        batch_.add(axis, statement);
      } else {
        (first.contains(axis) ? rows_ : columns_).add(axis, statement);
      }
    }
    // The factor with the columns is packed whole, so it should be the smaller.
    if (columns_.size > rows_.size) {
      std::swap(rows_, columns_);
      std::swap(row_factor_, column_factor_);
    }
  }

  bool is_worthwhile(int64_t least_scheduled_work) const {
    const double results = batch_.size * rows_.size * columns_.size;
    return columns_.size >= kTileColumns && depth_.size >= 8 &&
           results * depth_.size >= static_cast<double>(least_scheduled_work) &&
           // Halide's strides and loop counts have 32 bits.
           std::max(rows_.size, depth_.size) * columns_.size < 0x1p30 &&
           batch_.size * rows_.size < 0x1p30;
  }

  Func build(int64_t least_scheduled_work) const {
    const Func sums = multiply();
    LoopNest nest;
    for (int axis = 0; axis < rank_of(context_.program, statement_); ++axis)
      nest.free_axes.push_back(axis);
    nest.accesses = {Access(statement_.axes.size(), Stride::kFar)};
    nest.accesses[0][columns_.axes.back()] = Stride::kUnit;
    nest.terms = [&](const std::vector<Expr>& indices) {
      const Expr sum =
          sums(columns_.flatten(statement_, indices), rows_.flatten(statement_, indices),
               batch_.flatten(statement_, indices));
      const Bounded result = model_.finish_products(
          sum, factor_totals(row_factor_, rows_, indices, least_scheduled_work),
          factor_totals(column_factor_, columns_, indices, least_scheduled_work));
      std::vector<Accumulator> stored;
      for (const Expr& part : stored_form(context_, statement_, result))
        stored.push_back({.term = part});
      return stored;
    };
    nest.finish = std::identity();
    return build_loops(statement_, nest, least_scheduled_work / 16);
  }

 private:
  // What the error bound needs to know of the row or column of a factor that `at` picks.
  std::vector<Expr> factor_totals(size_t factor, const Group& own, const std::vector<Expr>& at,
                                  int64_t least_scheduled_work) const {
    if (!context_.with_errors) return {};
    const lang::Node& node = *statement_.value->operands[factor];
    LoopNest nest{.reduced_axes = depth_.axes,
                  .accesses = accesses_of(context_.program, statement_, node)};
    std::ranges::merge(batch_.axes, own.axes, std::back_inserter(nest.free_axes));
    nest.terms = [&](const std::vector<Expr>& indices) {
      Translator translator(context_, statement_, indices);
      return model_.factor_accumulators(translator.operand_of(*statement_.value, factor), node);
    };
    nest.finish = std::identity();
    std::vector<Expr> position;
    for (const int axis : nest.free_axes) position.insert(position.begin(), at[axis]);
    return components_of(build_loops(statement_, nest, least_scheduled_work)(position));
  }

  Expr factor_at(size_t factor, const Group& own, const Expr& position, const Expr& depth,
                 const Expr& batch) const {
    std::vector<Expr> indices(statement_.axes.size());
    own.unflatten(position, statement_, indices);
    depth_.unflatten(depth, statement_, indices);
    batch_.unflatten(batch, statement_, indices);
    const Expr value = Translator(context_, statement_, indices)
                           .translate(*statement_.value->operands[factor])
                           .value;
    return select(depth < depth_.count(), value, real(0, value.type()));
  }

  // The sums by column, row and batch, padded to whole tiles.
  Func multiply() const {
    const int layers = divide_up(depth_.count(), kBlockDepth);
    const int block_depth = divide_up(depth_.count(), layers);
    const int blocks = divide_up(rows_.count(), kBlockRows);
    const int block_rows = divide_up(divide_up(rows_.count(), blocks), kTileRows) * kTileRows;
    const int panels = divide_up(columns_.count(), kTileColumns);

    const Var column, row, step, layer, panel, batch, inner_column, inner_row, task;
    Func packed_rows, packed_columns, tile, total, sums;
    packed_rows(step, row, layer, batch) =
        sealed(widen(factor_at(row_factor_, rows_, row, layer * block_depth + step, batch)));
    packed_columns(column, step, panel, batch) =
        sealed(factor_at(column_factor_, columns_, panel * kTileColumns + column, step, batch));
    // The one definition that is not sealed, so that it becomes fma instructions.
    const RDom steps(0, block_depth);
    tile(column, row, layer, batch) +=
        packed_rows(steps, row, layer, batch) *
        widen(packed_columns(column % kTileColumns, layer * block_depth + steps,
                             column / kTileColumns, batch));
    const RDom all_layers(0, layers);
    total(column, row, batch) += tile(column, row, all_layers, batch);
    sums(column, row, batch) = sealed(convert(total(column, row, batch), statement_.value->type));

    sums.compute_root()
        .bound(column, 0, panels * kTileColumns)
        .bound(row, 0, blocks * block_rows)
        .bound(batch, 0, batch_.count())
        .split(row, row, inner_row, block_rows)
        .fuse(row, batch, task)
        .parallel(task)
        .vectorize(column, kTileColumns);
    total.compute_at(sums, task).vectorize(column, kTileColumns);
    total.update()
        .tile(column, row, inner_column, inner_row, kTileColumns, kTileRows, TailStrategy::RoundUp)
        .reorder(inner_column, inner_row, row, column, all_layers.x)
        .vectorize(inner_column)
        .unroll(inner_row);
    tile.compute_at(total, row)
        .bound_extent(column, kTileColumns)
        .bound_extent(row, kTileRows)
        .vectorize(column)
        .unroll(row);
    tile.update().reorder(column, row, steps.x).vectorize(column).unroll(row);
    packed_rows.compute_at(total, all_layers.x);
    packed_columns.compute_root()
        .bound(column, 0, kTileColumns)
        .fuse(panel, batch, task)
        .parallel(task);
    return sums;
  }

  const Context& context_;
  const lang::Statement& statement_;
  ReductionModel model_;
  size_t row_factor_ = 0;
  size_t column_factor_ = 1;
  Group batch_;
  Group rows_;
  Group columns_;
  Group depth_;
};

}  // namespace

std::optional<Func> build_contraction(const Context& context, const lang::Statement& statement,
                                      int64_t least_scheduled_work) {
  const lang::Node& term = *statement.value;
  if (statement.reduction != lang::Reduction::kSum || !is_float(term.type) ||
      term.operation != lang::Operation::kMultiply) {
    return std::nullopt;
  }
  const Contraction contraction(context, statement);
  if (!contraction.is_worthwhile(least_scheduled_work)) return std::nullopt;
  return contraction.build(least_scheduled_work);
}

}  // namespace tctune::reference
