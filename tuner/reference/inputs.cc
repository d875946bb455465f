#include "tuner/reference/inputs.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "tuner/reference/compare.h"
#include "tuner/reference/elements.h"

namespace tctune::reference {
namespace {

// SplitMix64. The standard engines are several times slower.
class RandomBits {
 public:
  explicit RandomBits(uint64_t seed) : state_(seed) {}

  uint64_t operator()() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

 private:
  uint64_t state_;
};

struct Distribution {
  enum class Kind : uint8_t {
    kReals,     // between the range's ends
    kSteps,     // the multiples of `step` in the range
    kAnyWidth,  // integers of every number of digits
  };

  Kind kind = Kind::kReals;
  Interval range;
  bool either_sign = false;
  double step = 1;
  int one_in = 1;  // a power of two; the other elements are zero
  bool has_outliers = false;
};

using Kind = Distribution::Kind;

Distribution whole_numbers_in(Interval range, ScalarType type) {
  const Interval limits = is_float(type) ? Interval{-0x1p53, 0x1p53} : range_of_type(type);
  const double low = std::clamp(std::ceil(range.low), limits.low, limits.high);
  return {Kind::kSteps, {low, std::clamp(std::floor(range.high), low, limits.high)}};
}

// How far from 1 the factors may be for every partial product to stay finite.
double spread_of_factors(double count) { return std::min(0.5, 32 / count); }

Distribution for_floats(const InputNeeds& needs, ScalarType type, Pass pass, double scale,
                        const SmallIntegers& integers) {
  const bool whole = pass == Pass::kSmallIntegers;
  const bool either_sign = !needs.positive;
  if (needs.range) {
    const bool has_room = needs.range->high - needs.range->low >= 2;
    return whole && has_room ? whole_numbers_in(*needs.range, type)
                             : Distribution{Kind::kReals, *needs.range};
  }
  if (needs.above_one) return {whole ? Kind::kSteps : Kind::kReals, {1, 4}};
  if (needs.offsets > 0) return {Kind::kReals, {0, spread_of_factors(needs.offsets)}, either_sign};
  if (needs.fraction) {
    return whole ? Distribution{Kind::kSteps, {0.25, 0.75}, either_sign, 0.25}
                 : Distribution{Kind::kReals, {0, 0.98}, either_sign};
  }
  if (needs.factors > 0) {
    if (whole && needs.factors <= 16) return {Kind::kSteps, {1, 2}, either_sign};
    if (whole && either_sign) return {Kind::kSteps, {1, 1}, true};
    const double spread = spread_of_factors(needs.factors);
    return {Kind::kReals, {1 - spread, 1 + spread}, either_sign};
  }
  if (whole) {
    // Positive ones alone would all be equal.
    if (needs.positive) return {Kind::kSteps, {1, std::max(2.0, 1.0 * integers.largest)}};
    return {Kind::kSteps,    {1, 1.0 * integers.largest}, true, 1,
            integers.one_in, integers.has_outliers};
  }
  return {Kind::kReals, {needs.positive ? scale / 64 : 0, scale}, either_sign};
}

Distribution for_integers(const InputNeeds& needs, ScalarType type, Pass pass, double scale,
                          const SmallIntegers& integers) {
  if (type == ScalarType::kBool) return {Kind::kSteps, {0, 1}};
  if (needs.range) return whole_numbers_in(*needs.range, type);
  const bool either_sign = is_signed_integer(type) && !needs.positive && !needs.above_one;
  if (needs.factors > 0 || needs.offsets > 0) {
    // Even factors would soon make a wrapping product zero.
    return {Kind::kSteps, {1, needs.becomes_float ? 1.0 : 5.0}, either_sign, 2};
  }
  if (pass == Pass::kSmallIntegers) {
    const double largest = std::max(either_sign ? 1 : 2, integers.largest);
    return {Kind::kSteps, {1, largest}, either_sign};
  }
  if (!needs.becomes_float) return {Kind::kAnyWidth, {}, either_sign};
  const bool has_room = !needs.fraction && scale >= 2;
  return {Kind::kSteps, {needs.positive ? 1.0 : 0.0, has_room ? 20.0 : 2.0}, either_sign};
}

template <typename Element, typename Draw>
void fill_with(std::span<std::byte> bytes, RandomBits& random, const Draw& draw) {
  RandomBits local = random;  // so that the stores cannot alias it
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(Element)) {
    const auto element = static_cast<Element>(draw(local()));
    std::memcpy(&bytes[offset], &element, sizeof element);
  }
  random = local;
}

// The top bits of a draw choose the magnitude, bit 0 the sign, the next ten the zeros, and those
// above them the outliers.
template <typename Element>
void fill_from(std::span<std::byte> bytes, const Distribution& from, RandomBits& random) {
  const uint64_t sign_mask = from.either_sign ? 1 : 0;
  const auto with_sign = [=](double value, uint64_t bits) {
    return std::bit_cast<double>(std::bit_cast<uint64_t>(value) ^ ((bits & sign_mask) << 63));
  };
  const auto unit = [](uint64_t bits) { return static_cast<int64_t>(bits >> 11) * 0x1p-53; };
  const double low = from.range.low;
  const double width = from.range.high - low;
  if (from.kind == Kind::kReals) {
    fill_with<Element>(bytes, random,
                       [=](uint64_t bits) { return with_sign(low + width * unit(bits), bits); });
  } else if (from.kind == Kind::kSteps) {
    const double choices = std::floor(width / from.step) + 1;
    const uint64_t zero_mask = static_cast<uint64_t>(from.one_in - 1) << 1;
    const bool has_outliers = from.has_outliers;
    const double outlier = from.range.high * SmallIntegers::kOutlierFactor;
    fill_with<Element>(bytes, random, [=, step = from.step](uint64_t bits) {
      if ((bits & zero_mask) != 0) return 0.0;
      if (has_outliers && (bits >> 11) % SmallIntegers::kOutlierRarity == 0)
        return with_sign(outlier, bits);
      const auto choice = static_cast<double>(static_cast<int64_t>(choices * unit(bits)));
      return with_sign(low + step * choice, bits);
    });
  } else if constexpr (std::is_integral_v<Element>) {
    fill_with<Element>(bytes, random, [=](uint64_t bits) {
      constexpr int kDigits = std::numeric_limits<Element>::digits;
      const uint64_t magnitude = bits >> (63 - (bits >> 1) % 1024 % kDigits);
      return (bits & sign_mask) != 0 ? -magnitude : magnitude;
    });
  }
}

template <typename Element>
bool is_all_zero(std::span<const std::byte> bytes) {
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(Element)) {
    Element element;
    std::memcpy(&element, &bytes[offset], sizeof element);
    if (static_cast<double>(element) != 0) return false;
  }
  return true;
}

}  // namespace

InputGenerator::InputGenerator(const lang::Program& program)
    : program_(program),
      needs_(input_needs(program)),
      scale_(random_scale(program)),
      integers_(small_integers(program)) {}

void InputGenerator::fill(int tensor, Pass pass, uint64_t seed, std::span<std::byte> values) const {
  const lang::Tensor& input = program_.tensors.at(tensor);
  if (input.role != lang::Role::kInput || values.size() != value_bytes(input)) {
    throw std::invalid_argument("only an input can be generated, in memory of its size");
  }
  const auto choose = is_float(input.type) ? for_floats : for_integers;
  Distribution distribution = choose(needs_[tensor], input.type, pass, scale_, integers_);
  RandomBits random(RandomBits(RandomBits(seed)() + 2 * tensor + static_cast<int>(pass))());
  with_element_type(input.type, [&]<typename Element>() {
    // A small tensor may come out all zero by chance, and a subscript into one row always does.
    for (int attempt = 0; attempt < 64; ++attempt) {
      fill_from<Element>(values, distribution, random);
      if (!is_all_zero<Element>(values)) return;
      distribution.one_in = 1;
    }
  });
}

}  // namespace tctune::reference
