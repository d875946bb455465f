#include "tuner/reference/compare.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "tuner/reference/elements.h"

namespace tctune::reference {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <typename Element>
Element load(std::span<const std::byte> bytes, int64_t position) {
  Element element;
  std::memcpy(&element, bytes.data() + position * sizeof(Element), sizeof element);
  return element;
}

template <typename Element>
double load_tolerance(const Expected& expected, int64_t position) {
  if (expected.tolerances.empty()) return 0;
  using Tolerance = std::conditional_t<std::is_same_v<Element, double>, double, float>;
  return std::abs(load<Tolerance>(expected.tolerances, position));
}

template <typename Element>
double distance(Element a, Element b) {
  if constexpr (std::is_integral_v<Element>) {
    using Unsigned = std::make_unsigned_t<Element>;
    return static_cast<Unsigned>(static_cast<Unsigned>(std::max(a, b)) -
                                 static_cast<Unsigned>(std::min(a, b)));
  } else {
    const auto x = static_cast<double>(a);
    const auto y = static_cast<double>(b);
    const double gap = std::abs(x - y);
    if (!std::isnan(gap)) return gap;
    return x == y || (std::isnan(x) && std::isnan(y)) ? 0 : kInfinity;
  }
}

template <typename Element>
std::string describe(const lang::Tensor& tensor, int64_t position, Element got, Element wanted,
                     double tolerance) {
  std::vector<int64_t> coordinates(tensor.shape.size());
  for (size_t dimension = coordinates.size(); dimension-- > 0;) {
    coordinates[dimension] = position % tensor.shape[dimension];
    position /= tensor.shape[dimension];
  }
  const auto text = [](Element element) {
    if constexpr (std::is_arithmetic_v<Element>) {
      return fmt::format("{}", +element);
    } else {
      return fmt::format("{}", static_cast<float>(static_cast<double>(element)));
    }
  };
  return fmt::format("{}({}) is {}, expected {} with tolerance {:.3g}", tensor.name,
                     fmt::join(coordinates, ", "), text(got), text(wanted), tolerance);
}

template <typename Element>
Comparison compare_elements(const lang::Tensor& tensor, const Expected& expected,
                            std::span<const std::byte> got, int64_t first) {
  const auto count = static_cast<int64_t>(got.size() / sizeof(Element));
  if (count == 0 ||
      std::memcmp(got.data(), &expected.values[first * sizeof(Element)], got.size()) == 0) {
    return {};
  }
  int64_t mismatches = 0;
  int64_t worst = 0;
  double worst_share = 0;
  for (int64_t offset = 0; offset < count; ++offset) {
    const double tolerance = load_tolerance<Element>(expected, first + offset);
    const double error =
        distance(load<Element>(got, offset), load<Element>(expected.values, first + offset));
    mismatches += error > tolerance;
    // The product is NaN, and so the test false, for an unbounded element and for an exact one
    // after an infinite share.
    if (error > worst_share * tolerance) {
      worst_share = error / tolerance;
      worst = offset;
    }
  }
  if (mismatches == 0) return {0, worst_share};
  std::string message = describe(tensor, first + worst, load<Element>(got, worst),
                                 load<Element>(expected.values, first + worst),
                                 load_tolerance<Element>(expected, first + worst));
  if (count > 1) message += fmt::format(" ({} of {} elements differ)", mismatches, count);
  return {mismatches, worst_share, std::move(message)};
}

void require_whole(const lang::Tensor& tensor, const Expected& expected) {
  if (expected.values.size() != value_bytes(tensor) ||
      expected.tolerances.size() != tolerance_bytes(tensor)) {
    throw std::invalid_argument(
        fmt::format("the expected values of {} have the wrong size", tensor.name));
  }
}

}  // namespace

size_t value_bytes(const lang::Tensor& tensor) {
  return element_count(tensor.shape) * byte_size(tensor.type);
}

size_t tolerance_bytes(const lang::Tensor& tensor) {
  if (tensor.role == lang::Role::kInput) return 0;
  return element_count(tensor.shape) * byte_size(tolerance_type(tensor.type));
}

Comparison compare(const lang::Tensor& tensor, const Expected& expected,
                   std::span<const std::byte> got, int64_t first) {
  require_whole(tensor, expected);
  const size_t size = byte_size(tensor.type);
  if (first < 0 || got.size() % size != 0 || first * size + got.size() > expected.values.size()) {
    throw std::invalid_argument(fmt::format("the compared range is not within {}", tensor.name));
  }
  return with_element_type(tensor.type, [&]<typename Element>() {
    return compare_elements<Element>(tensor, expected, got, first);
  });
}

double tolerance_at(const lang::Tensor& tensor, const Expected& expected, int64_t position) {
  require_whole(tensor, expected);
  if (position < 0 || position >= element_count(tensor.shape)) {
    throw std::invalid_argument(fmt::format("the position is not within {}", tensor.name));
  }
  return tensor.type == ScalarType::kFloat64 ? load_tolerance<double>(expected, position)
                                             : load_tolerance<float>(expected, position);
}

std::optional<std::string> weak_check_warning(const lang::Tensor& tensor, const Expected& expected,
                                              double share) {
  require_whole(tensor, expected);
  const int64_t count = element_count(tensor.shape);
  const int64_t samples = std::min<int64_t>(count, 65521);
  int64_t not_finite = 0;
  int64_t unbounded = 0;
  with_element_type(tensor.type, [&]<typename Element>() {
    const auto value_of = [&](int64_t sample) {
      return static_cast<double>(load<Element>(expected.values, sample * count / samples));
    };
    // The zeros of a mask are well checked by a tolerance that is tiny beside the other values.
    double negligible = 0;
    for (int64_t sample = 0; sample < samples; ++sample) {
      const double value = value_of(sample);
      if (std::isfinite(value)) negligible = std::max(negligible, 0x1p-20 * std::abs(value));
    }
    for (int64_t sample = 0; sample < samples; ++sample) {
      const double value = value_of(sample);
      const double tolerance = load_tolerance<Element>(expected, sample * count / samples);
      if (!std::isfinite(value)) {
        ++not_finite;
      } else if (tolerance > negligible && tolerance >= std::abs(value)) {
        ++unbounded;
      }
    }
  });
  if (not_finite + unbounded <= share * samples) return std::nullopt;
  return fmt::format("the check of {} is weak: on the test inputs, {}% of its values {}",
                     tensor.name, 100 * std::max(not_finite, unbounded) / samples,
                     not_finite >= unbounded ? "are infinite or NaN"
                                             : "are no larger than their rounding error may be");
}

}  // namespace tctune::reference
