// Conv and ConvTranspose.
#include <algorithm>

#include "codegen/onnx/operators/windows.h"

namespace tctune::onnx {
namespace {

// A group has an axis of its own, so that the image's subscripts do not depend on the filter
// within it. The sum is then a contraction, which can be tiled.
struct Channels {
  Channels(int64_t groups, int64_t inputs, int64_t outputs)
      : group(groups > 1 ? axis("g", groups) : cast(ScalarType::kInt32, 0)),
        filter(groups > 1 && outputs == 1 ? cast(ScalarType::kInt32, 0) : axis("f", outputs)),
        channel(axis("c", inputs)),
        input(group * inputs + channel),
        output(group * outputs + filter),
        output_count(groups * outputs) {}

  Expression group;
  Expression filter;   // within the group
  Expression channel;  // likewise
  Expression input;
  Expression output;
  int64_t output_count;
};

int64_t checked_groups(const Call& call) {
  const Tensor& image = call.input(0, Types::kFloats);
  call.require_rank(0, 3, kMany);
  call.require_rank(1, image.rank(), image.rank());
  call.input_like(1, image);
  const int64_t groups = call.integer("group", 1);
  require(groups > 0 && image.shape()[1] % groups == 0 && groups <= image.shape()[1],
          "the attribute group = {} does not divide {} channels", groups, image.shape()[1]);
  return groups;
}

void check_weights(const Call& call, bool fit) {
  require(fit, "weights of shape {} do not fit an input of shape {} with group = {}",
          list_text(call.input(1).shape()), list_text(call.input(0).shape()),
          call.integer("group", 1));
}

Tensors convolved(const Call& call, const Expression& batch, const Channels& channels,
                  const Expressions& places, const Expressions& taps, const Expression& term) {
  const Tensor& image = call.input(0);
  Expressions axes = {batch, channels.group, channels.filter};
  std::erase_if(axes, is_literal);
  axes = joined(axes, places);
  Expression value =
      call.draft()
          .reduce(Reduction::kSum, axes, joined({channels.channel}, taps), term, "sum")
          .at(axes);
  if (call.has_input(2)) {
    call.require_shape(2, {channels.output_count});
    value = value + widened(call.input_like(2, image).at({channels.output}));
  }
  return {reshaped(call.draft().assign(axes, cast(image.type(), value)),
                   joined({extent_of(batch), channels.output_count}, shape_of(places)))};
}

Tensors lower_conv(const Call& call) {
  const int64_t groups = checked_groups(call);
  const Tensor& image = call.input(0);
  const Tensor& weights = call.input(1);
  const Shape& shape = weights.shape();
  check_weights(call, shape[0] % groups == 0 && shape[1] * groups == image.shape()[1]);
  const Channels channels(groups, shape[1], shape[0] / groups);
  const Sliding sliding(sliding_windows(call, tail(shape, 2)));
  const Expression batch = axis("n", image.shape()[0]);
  const Expression pixel = widened(image.at(joined({batch, channels.input}, sliding.positions)));
  const Expression weight =
      widened(weights.at(joined({channels.output, channels.channel}, sliding.taps)));
  return convolved(call, batch, channels, sliding.places, sliding.taps,
                   select(sliding.is_inside, pixel, 0) * weight);
}

// Here a window's size is that of the input, and its count that of the result.
Windows transposed_windows(const Call& call, const Shape& kernel) {
  Windows windows = stated_windows(call, kernel);
  const Shape extra = window_list(call, "output_padding", windows.size(), 0);
  const Shape stated = window_list(call, "output_shape", windows.size(), 1);
  const bool has_shape = call.attribute("output_shape") != nullptr;
  const std::string padding = call.text("auto_pad", "NOTSET");
  for (size_t dimension = 0; dimension < windows.size(); ++dimension) {
    Window& window = windows[dimension];
    const int64_t full = (window.size - 1) * window.stride + window.span() + extra[dimension];
    window.count = full - window.before - window.after;
    if (!has_shape && !padding.starts_with("SAME")) continue;
    window.count = has_shape ? stated[dimension] : window.size * window.stride;
    require(has_shape || window.count <= full,
            "the attribute auto_pad is not supported with a stride longer than the kernel");
    const int64_t total = std::max<int64_t>(full - window.count, 0);
    window.before = padding == "SAME_UPPER" ? total / 2 : total - total / 2;
  }
  return windows;
}

Tensors lower_conv_transpose(const Call& call) {
  const int64_t groups = checked_groups(call);
  const Tensor& image = call.input(0);
  const Tensor& weights = call.input(1);
  const Shape& shape = weights.shape();
  check_weights(call, shape[0] == image.shape()[1]);
  const Channels channels(groups, shape[0] / groups, shape[1]);
  const Windows windows = transposed_windows(call, tail(shape, 2));
  Shape counts(windows.size());
  std::ranges::transform(windows, counts.begin(), &Window::count);
  const Expressions places = image_axes(counts);
  const Expressions taps = kernel_axes(tail(shape, 2));
  const Expression batch = axis("n", image.shape()[0]);
  Expressions subscripts = joined({batch, channels.input}, places);
  Expression meets_pixel = truth(true);
  for (size_t dimension = 0; dimension < windows.size(); ++dimension) {
    const Window& window = windows[dimension];
    const Expression spread = places[dimension] + window.before - taps[dimension] * window.dilation;
    meets_pixel = meets_pixel && spread >= 0 && spread <= (window.size - 1) * window.stride &&
                  equal(spread % window.stride, 0);
    subscripts[2 + dimension] = spread / window.stride;
  }
  const Expression weight = widened(weights.at(joined({channels.input, channels.filter}, taps)));
  return convolved(call, batch, channels, places, taps,
                   select(meets_pixel, widened(image.at(subscripts)), 0) * weight);
}

}  // namespace

Operators convolution_operators() {
  return {
      {"Conv", lower_conv, 3, window_attributes({integer("group")})},
      {"ConvTranspose", lower_conv_transpose, 3,
       window_attributes({integer("group"), integers("output_padding"), integers("output_shape")})},
  };
}

}  // namespace tctune::onnx
