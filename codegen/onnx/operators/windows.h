#pragma once

#include "codegen/onnx/operators/table.h"

// The geometry that convolutions and pooling share.
namespace tctune::onnx {

// How a window moves along one dimension of an image.
struct Window {
  int64_t size = 1;  // of the image
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;  // padding
  int64_t after = 0;
  int64_t count = 0;  // of the places where it stops

  int64_t span() const { return (taps - 1) * dilation + 1; }
};

using Windows = std::vector<Window>;

// The attributes that the next two functions read, and `others`.
std::vector<AttributeRule> window_attributes(const std::vector<AttributeRule>& others);

// One for each dimension of the first input after its batch and channels, with the pads that the
// node states, and no count.
Windows stated_windows(const Call& call, const Shape& kernel);

// The same with automatic padding applied, and counts.
Windows sliding_windows(const Call& call, const Shape& kernel);

// A list attribute of `count` numbers, each from `least` to the largest dimension.
Shape window_list(const Call& call, std::string_view name, size_t count, int64_t least);

// Axes for the places and taps of windows, and where in the image they meet.
struct Sliding {
  explicit Sliding(const Windows& windows);

  Expressions places;
  Expressions taps;
  Expressions positions;
  Expression is_inside = truth(true);
};

// Axes with the usual names for an image and a kernel of this rank.
Expressions image_axes(const Shape& shape);
Expressions kernel_axes(const Shape& shape);

}  // namespace tctune::onnx
