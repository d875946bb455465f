#include "codegen/onnx/operators/windows.h"

#include <algorithm>

#include "codegen/lang/limits.h"

namespace tctune::onnx {
namespace {

void place(Window& window, const std::string& padding, bool rounds_up) {
  if (padding.starts_with("SAME")) {
    window.count = (window.size + window.stride - 1) / window.stride;
    const int64_t total =
        std::max<int64_t>((window.count - 1) * window.stride + window.span() - window.size, 0);
    window.before = padding == "SAME_UPPER" ? total / 2 : total - total / 2;
    window.after = total - window.before;
    return;
  }
  const int64_t padded = window.before + window.size + window.after;
  const int64_t room = padded - window.span() + (rounds_up ? window.stride - 1 : 0);
  require(room >= 0, "a window of {} does not fit a padded dimension of {}", window.span(), padded);
  window.count = room / window.stride + 1;
  if (!rounds_up) return;
  // No window starts in the padding at the end.
  if ((window.count - 1) * window.stride >= window.before + window.size) --window.count;
  require(padding != "VALID" || (window.count - 1) * window.stride + window.span() <= padded,
          "the attribute ceil_mode is not supported with auto_pad = VALID, since runtimes "
          "disagree on it");
}

}  // namespace

std::vector<AttributeRule> window_attributes(const std::vector<AttributeRule>& others) {
  return joined({word("auto_pad", "NOTSET|SAME_UPPER|SAME_LOWER|VALID"), integers("dilations"),
                 integers("kernel_shape"), integers("pads"), integers("strides")},
                others);
}

Shape window_list(const Call& call, std::string_view name, size_t count, int64_t least) {
  Shape values = call.integers(name).value_or(Shape(count, least));
  const auto is_in_range = [&](int64_t value) {
    return value >= least && value <= lang::kMaxDimension;
  };
  require(values.size() == count && std::ranges::all_of(values, is_in_range),
          "the attribute {} = {} must be {} numbers from {} to {}", name, list_text(values), count,
          least, lang::kMaxDimension);
  return values;
}

Windows stated_windows(const Call& call, const Shape& kernel) {
  const Shape image = tail(call.input(0).shape(), 2);
  const size_t rank = image.size();
  require(call.integers("kernel_shape").value_or(kernel) == kernel,
          "the attribute kernel_shape is not the weights' {}", list_text(kernel));
  require(element_count(kernel) > 0, "its kernel is empty");
  const Shape strides = window_list(call, "strides", rank, 1);
  const Shape dilations = window_list(call, "dilations", rank, 1);
  const Shape pads = window_list(call, "pads", 2 * rank, 0);
  require(call.text("auto_pad", "NOTSET") == "NOTSET" || std::ranges::max(pads) == 0,
          "it has both the attributes auto_pad and pads");
  Windows windows(rank);
  for (size_t dimension = 0; dimension < rank; ++dimension) {
    windows[dimension] = {image[dimension],     kernel[dimension], strides[dimension],
                          dilations[dimension], pads[dimension],   pads[rank + dimension]};
    require(windows[dimension].span() <= lang::kMaxDimension, "its window is too large");
  }
  return windows;
}

Windows sliding_windows(const Call& call, const Shape& kernel) {
  Windows windows = stated_windows(call, kernel);
  for (Window& window : windows) {
    place(window, call.text("auto_pad", "NOTSET"), call.integer("ceil_mode", 0) != 0);
  }
  return windows;
}

Sliding::Sliding(const Windows& windows) {
  Shape counts(windows.size());
  Shape kernel(windows.size());
  std::ranges::transform(windows, counts.begin(), &Window::count);
  std::ranges::transform(windows, kernel.begin(), &Window::taps);
  places = image_axes(counts);
  taps = kernel_axes(kernel);
  positions.reserve(windows.size());
  for (const Window& window : windows) {
    const size_t dimension = positions.size();
    const Expression position =
        places[dimension] * window.stride + taps[dimension] * window.dilation - window.before;
    is_inside = is_inside && position >= 0 && position < window.size;
    positions.push_back(position);
  }
}

Expressions image_axes(const Shape& shape) {
  return axes_for(shape, shape.size() == 1 ? "w" : shape.size() == 2 ? "hw" : "dhw");
}

Expressions kernel_axes(const Shape& shape) { return axes_for(shape, "rst"); }

}  // namespace tctune::onnx
