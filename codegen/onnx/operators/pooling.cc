// Pooling over windows, and over whole images.
#include <algorithm>

#include "codegen/onnx/operators/sweep.h"
#include "codegen/onnx/operators/windows.h"

namespace tctune::onnx {
namespace {

Windows pooling_windows(const Call& call) {
  call.require_rank(0, 3, kMany);
  require(call.attribute("kernel_shape") != nullptr, "it lacks the attribute kernel_shape");
  const Shape kernel = window_list(call, "kernel_shape", call.input(0).rank() - 2, 1);
  checked_count(kernel);
  return sliding_windows(call, kernel);
}

struct Pool {
  Pool(const Call& call, Types types)
      : draft(call.draft()),
        image(call.input(0, types)),
        windows(pooling_windows(call)),
        sliding(windows),
        planes(axes_for(head(image.shape(), 2), "nc")),
        axes(joined(planes, sliding.places)),
        pixel(widened(image.at(joined(planes, sliding.positions)))) {}

  // Padding has no effect on it.
  Expression reduce(Reduction reduction, const Expression& term, std::string_view role) const {
    const Expression guarded = select(sliding.is_inside, term, identity_of(reduction, term->type));
    return draft.reduce(reduction, axes, sliding.taps, guarded, role).at(axes);
  }

  Tensor result(const Expression& value) const {
    return draft.assign(axes, cast(image.type(), value));
  }

  Draft& draft;
  const Tensor& image;
  Windows windows;
  Sliding sliding;
  Expressions planes;
  Expressions axes;
  Expression pixel;
};

// Where the first peak of each window is, as a position in the whole input.
Tensor peak_positions(const Call& call, const Pool& pool, const Expression& peak) {
  const Shape image = tail(pool.image.shape(), 2);
  const int64_t area = element_count(image);
  require(area > 0, "its input is empty");
  const Expression position = flattened(pool.sliding.positions, image);
  Expression first =
      pool.reduce(Reduction::kMinimum, select(pool.pixel < peak, area - 1, position), "first");
  if (call.integer("storage_order", 0) != 0) {
    const Expressions digits = unflattened(first, image);
    first = flattened({digits.rbegin(), digits.rend()}, {image.rbegin(), image.rend()});
  }
  const Expression plane = flattened(pool.planes, shape_of(pool.planes));
  return call.draft().assign(
      pool.axes, cast(ScalarType::kInt64, plane) * area + cast(ScalarType::kInt64, first), "at");
}

Tensors lower_max_pool(const Call& call) {
  const Pool pool(call, Types::kNumbers);
  const Expression peak = pool.reduce(Reduction::kMaximum, pool.pixel, "peak");
  if (!call.wants_output(1)) return {pool.result(peak)};
  return {pool.result(peak), peak_positions(call, pool, peak)};
}

// The taps of the window at `place` that fall in [begin, end).
Expression taps_within(const Window& window, const Expression& place, int64_t begin, int64_t end) {
  const Expression start = place * window.stride - window.before;
  const Expression first = greatest((begin + window.dilation - 1 - start) / window.dilation, 0);
  const Expression last = least((end - 1 - start) / window.dilation, window.taps - 1);
  return greatest(last - first + 1, 0);
}

Tensors lower_average_pool(const Call& call) {
  const Pool pool(call, Types::kFloats);
  const bool counts_padding = call.integer("count_include_pad", 0) != 0;
  Expression count = cast(ScalarType::kInt32, 1);
  for (size_t dimension = 0; dimension < pool.windows.size(); ++dimension) {
    const Window& window = pool.windows[dimension];
    count = count * taps_within(window, pool.sliding.places[dimension],
                                counts_padding ? -window.before : 0,
                                window.size + (counts_padding ? window.after : 0));
  }
  const Expression sum = pool.reduce(Reduction::kSum, pool.pixel, "sum");
  return {pool.result(sum / cast(sum->type, count))};
}

int64_t norm_order(const Call& call) {
  const int64_t order = call.integer("p", 2);
  require(order > 0, "the attribute p = {} is not supported", order);
  return order;
}

Expression powered(const Expression& x, int64_t order) {
  if (order <= 2) return order == 1 ? absolute(x) : x * x;
  return builtin("pow", {absolute(x), order});
}

Expression root(const Expression& x, int64_t order) {
  if (order <= 2) return order == 1 ? x : builtin("sqrt", {x});
  return builtin("pow", {x, 1 / cast(x->type, order)});
}

Tensors lower_lp_pool(const Call& call) {
  const Pool pool(call, Types::kFloats);
  const int64_t order = norm_order(call);
  return {
      pool.result(root(pool.reduce(Reduction::kSum, powered(pool.pixel, order), "sum"), order))};
}

Sweep whole_images(const Call& call) {
  call.require_rank(0, 2, kMany);
  const Tensor& image = call.input(0, Types::kFloats);
  return {call.draft(), image, dimensions_between(2, image.rank())};
}

Tensors lower_global_average_pool(const Call& call) {
  const Sweep sweep = whole_images(call);
  return {sweep.result(call.input(0).type(), sweep.mean(sweep.element), true)};
}

Tensors lower_global_max_pool(const Call& call) {
  const Sweep sweep = whole_images(call);
  return {sweep.result(call.input(0).type(), sweep.extreme(Reduction::kMaximum), true)};
}

Tensors lower_global_lp_pool(const Call& call) {
  const Sweep sweep = whole_images(call);
  const int64_t order = norm_order(call);
  const Expression norm = root(sweep.sum(powered(sweep.element, order)), order);
  return {sweep.result(call.input(0).type(), norm, true)};
}

}  // namespace

Operators pooling_operators() {
  return {
      {"AveragePool", lower_average_pool, 1,
       window_attributes({flag("ceil_mode"), flag("count_include_pad")})},
      {"GlobalAveragePool", lower_global_average_pool},
      {"GlobalLpPool", lower_global_lp_pool, 1, {integer("p")}},
      {"GlobalMaxPool", lower_global_max_pool},
      {"LpPool", lower_lp_pool, 1, window_attributes({flag("ceil_mode"), integer("p")})},
      {"MaxPool", lower_max_pool, 1, window_attributes({flag("ceil_mode"), flag("storage_order")}),
       2},
  };
}

}  // namespace tctune::onnx
