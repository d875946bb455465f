// Resize and Upsample, one dimension at a time. Where each element comes from is worked out here,
// and becomes a formula if it can, and otherwise a table among the parameters.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "codegen/onnx/operators/table.h"

namespace tctune::onnx {
namespace {

// Bounds the tables.
constexpr int64_t kLongestResult = 1 << 20;

struct Stretch {
  int64_t from = 0;
  int64_t to = 0;
  double scale = 1;
};

// Upsample and the first Resize have neither attribute for the geometry.
bool is_first_version(const Call& call) {
  return call.opset() < 11 || call.node().id.type == "Upsample";
}

double source_of(const Call& call, const Stretch& stretch, int64_t position) {
  const std::string mode = call.text("coordinate_transformation_mode",
                                     is_first_version(call) ? "asymmetric" : "half_pixel");
  const auto place = static_cast<double>(position);
  if (mode == "asymmetric") return place / stretch.scale;
  if (mode == "tf_half_pixel_for_nn") return (place + 0.5) / stretch.scale;
  if (mode == "align_corners") {
    const double length = stretch.scale * static_cast<double>(stretch.from);
    require(std::abs(length - static_cast<double>(stretch.to)) < 1e-4,
            "align_corners is not supported with a scale that gives no whole size, since runtimes "
            "disagree on it");
    return stretch.to == 1 ? 0
                           : place * static_cast<double>(stretch.from - 1) /
                                 static_cast<double>(stretch.to - 1);
  }
  if (mode == "pytorch_half_pixel" && stretch.to == 1) return 0;
  return (place + 0.5) / stretch.scale - 0.5;
}

int64_t nearest_to(const Call& call, const Stretch& stretch, double source) {
  // A scale is a float32, so a quotient that is meant as a whole or a half may be just beside it.
  const double tie = std::round(2 * source) / 2;
  if (std::abs(source - tie) < 0x1p-24 * (std::abs(source) + 1)) source = tie;
  const std::string mode = call.text("nearest_mode", !is_first_version(call) ? "round_prefer_floor"
                                                     : stretch.scale < 1     ? "ceil"
                                                                             : "floor");
  const double chosen = mode == "floor"               ? std::floor(source)
                        : mode == "ceil"              ? std::ceil(source)
                        : mode == "round_prefer_ceil" ? std::floor(source + 0.5)
                                                      : std::ceil(source - 0.5);
  return std::clamp<int64_t>(static_cast<int64_t>(chosen), 0, stretch.from - 1);
}

// A subscript that is picks[position].
Expression picked(Draft& draft, const Shape& picks, const Expression& position,
                  const Stretch& stretch) {
  const int64_t common = std::gcd(stretch.from, stretch.to);
  const int64_t rise = stretch.from / common;
  const int64_t run = stretch.to / common;
  // Tries (2 * rise * position + offset) / (2 * run), clamped into the dimension.
  for (const int64_t offset : {int64_t{0}, rise, rise - 1, rise - run, rise + run, 2 * run}) {
    bool fits = 2 * rise * stretch.to < kLongestResult * 512;
    for (int64_t place = 0; fits && place < stretch.to; ++place) {
      const int64_t top = std::max<int64_t>(2 * rise * place + offset, 0);
      fits = picks[place] == std::min(top / (2 * run), stretch.from - 1);
    }
    if (!fits) continue;
    const Expression quotient = offset % 2 == 0 ? (position * rise + offset / 2) / run
                                                : (position * (2 * rise) + offset) / (2 * run);
    return greatest(least(quotient, stretch.from - 1), 0);
  }
  const Expression pick = draft.constant(int64_array({stretch.to}, picks), "picks").at({position});
  return greatest(least(pick, stretch.from - 1), 0);
}

Tensor stretched(const Call& call, const Tensor& input, int dimension, const Stretch& stretch) {
  Draft& draft = call.draft();
  const Expressions axes = axes_for(replaced(input.shape(), dimension, stretch.to));
  const Expression& position = axes[dimension];
  const auto at = [&](const Expression& subscript) {
    return input.at(replaced(axes, dimension, subscript));
  };
  const bool is_nearest = call.text("mode", "nearest") == "nearest";
  Shape picks(stretch.to);
  std::vector<double> fractions(stretch.to);
  for (int64_t place = 0; place < stretch.to; ++place) {
    const double source = source_of(call, stretch, place);
    const double inside = std::clamp(source, 0.0, static_cast<double>(stretch.from - 1));
    picks[place] = is_nearest ? nearest_to(call, stretch, source) : static_cast<int64_t>(inside);
    fractions[place] = inside - std::floor(inside);
  }
  const Expression pick = picked(draft, picks, position, stretch);
  if (is_nearest) return draft.assign(axes, at(pick), "stretched");
  const Expression low = widened(at(pick));
  const Expression high = widened(at(least(pick + 1, stretch.from - 1)));
  const Expression share =
      draft.constant(real_array(low->type, {stretch.to}, fractions), "shares").at({position});
  return draft.assign(axes, (1 - share) * low + share * high, "stretched");
}

std::vector<Stretch> stretches_of(const Call& call, const Shape& from) {
  const int scales_at = is_first_version(call) ? 1 : 2;
  const auto is_given = [&](int position) {
    return call.has_input(position) && call.input(position).count() > 0;
  };
  std::vector<double> scales;
  if (const Attribute* stated = call.attribute("scales")) scales = stated->reals;
  if (is_given(scales_at)) {
    const Array array = call.constant(scales_at, Types::kFloats);
    scales.resize(array.count());
    for (int64_t entry = 0; entry < array.count(); ++entry) scales[entry] = array.at(entry).real;
  }
  const Shape sizes = is_given(3) ? call.integers(3) : Shape();
  require(scales.empty() != sizes.empty() && scales.size() + sizes.size() == from.size(),
          "it needs either {0} scales or {0} sizes", from.size());
  std::vector<Stretch> stretches(from.size());
  for (size_t entry = 0; entry < from.size(); ++entry) {
    const auto extent = static_cast<double>(from[entry]);
    const double length =
        sizes.empty() ? extent * scales[entry] : static_cast<double>(sizes[entry]);
    require(extent > 0 && length >= 1 && (length <= kLongestResult || length == extent),
            "a dimension of {} cannot become {}", extent, length);
    // ONNX multiplies in float32, in which 10 times 0.7 is 7.
    const double rounded = length == extent ? length : static_cast<float>(length);
    stretches[entry] = {from[entry], static_cast<int64_t>(rounded),
                        sizes.empty() ? scales[entry] : length / extent};
  }
  return stretches;
}

Tensors lower_resize(const Call& call) {
  const bool is_nearest = call.text("mode", "nearest") == "nearest";
  Tensor tensor = call.input(0, is_nearest ? Types::kAny : Types::kFloats);
  const std::optional<Shape> axes = call.integers("axes");
  const std::vector<int> dimensions =
      axes ? dimensions_of(*axes, tensor.rank()) : dimensions_between(0, tensor.rank());
  Shape from(dimensions.size());
  std::ranges::transform(dimensions, from.begin(),
                         [&](int dimension) { return tensor.shape()[dimension]; });
  const std::vector<Stretch> stretches = stretches_of(call, from);
  for (size_t entry = 0; entry < dimensions.size(); ++entry) {
    if (stretches[entry].scale == 1) continue;
    tensor = stretched(call, tensor, dimensions[entry], stretches[entry]);
  }
  return {call.draft().assign(tensor.axes(), cast(call.input(0).type(), tensor.element()))};
}

}  // namespace

Operators resize_operators() {
  // The last three only bear on the modes that are refused.
  const AttributeRule mode = word("mode", "nearest|linear");
  return {
      {"Resize",
       lower_resize,
       4,
       {mode, integer("antialias", "0"), integers("axes"),
        word("coordinate_transformation_mode",
             "half_pixel|pytorch_half_pixel|align_corners|asymmetric|tf_half_pixel_for_nn"),
        word("keep_aspect_ratio_policy", "stretch"),
        word("nearest_mode", "round_prefer_floor|round_prefer_ceil|floor|ceil"),
        real("cubic_coeff_a"), flag("exclude_outside"), real("extrapolation_value")}},
      {"Upsample", lower_resize, 2, {mode, {"scales", AttributeKind::kReals}}},
  };
}

}  // namespace tctune::onnx
