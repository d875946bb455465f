#include "codegen/lang/vocabulary.h"

#include <algorithm>
#include <array>

namespace tctune::lang {
namespace {

constexpr auto kKeywords =
    std::to_array<std::string_view>({"def", "where", "in", "exists", "min", "max"});
constexpr auto kUnreservedTypes =
    std::to_array<std::string_view>({"int", "half", "byte", "bfloat16"});

constexpr auto kUnary = std::to_array<std::string_view>({"acos",
                                                         "acosh",
                                                         "asin",
                                                         "asinh",
                                                         "atan",
                                                         "atanh",
                                                         "cbrt",
                                                         "ceil",
                                                         "cos",
                                                         "cosh",
                                                         "cospi",
                                                         "cyl_bessel_i0",
                                                         "cyl_bessel_i1",
                                                         "erf",
                                                         "erfc",
                                                         "erfcinv",
                                                         "erfcx",
                                                         "erfinv",
                                                         "exp",
                                                         "exp10",
                                                         "exp2",
                                                         "expm1",
                                                         "fabs",
                                                         "floor",
                                                         "j0",
                                                         "j1",
                                                         "lgamma",
                                                         "log",
                                                         "log10",
                                                         "log1p",
                                                         "log2",
                                                         "logb",
                                                         "normcdf",
                                                         "normcdfinv",
                                                         "rcbrt",
                                                         "round",
                                                         "rsqrt",
                                                         "sin",
                                                         "sinh",
                                                         "sinpi",
                                                         "sqrt",
                                                         "tan",
                                                         "tanh",
                                                         "tgamma",
                                                         "trunc",
                                                         "y0",
                                                         "y1"});
constexpr auto kBinary =
    std::to_array<std::string_view>({"atan2", "copysign", "fdim", "fdivide", "fmax", "fmin", "fmod",
                                     "hypot", "nextafter", "pow", "remainder", "rhypot"});
constexpr auto kTernary = std::to_array<std::string_view>({"fma", "norm3d", "rnorm3d"});
constexpr auto kQuaternary = std::to_array<std::string_view>({"norm4d", "rnorm4d"});

using Words = std::span<const std::string_view>;
constexpr std::array<Words, 4> kBuiltinsByArity = {kUnary, kBinary, kTernary, kQuaternary};

bool contains(Words words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

}  // namespace

std::optional<ScalarType> type_named(std::string_view word) {
  if (word == "float") return ScalarType::kFloat32;
  if (word == "double") return ScalarType::kFloat64;
  if (word == "half") return ScalarType::kFloat16;
  if (word == "int") return ScalarType::kInt32;
  if (word == "byte") return ScalarType::kUInt8;
  return parse_dtype(word);
}

bool is_reserved(std::string_view word) {
  return contains(kKeywords, word) || (type_named(word) && !contains(kUnreservedTypes, word));
}

int builtin_arity(std::string_view name) {
  for (size_t position = 0; position < kBuiltinsByArity.size(); ++position) {
    if (contains(kBuiltinsByArity[position], name)) return static_cast<int>(position) + 1;
  }
  return 0;
}

std::vector<std::string> builtin_names() {
  std::vector<std::string> names;
  for (const Words words : kBuiltinsByArity) names.insert(names.end(), words.begin(), words.end());
  return names;
}

}  // namespace tctune::lang
