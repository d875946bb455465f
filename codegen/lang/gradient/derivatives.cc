#include "codegen/lang/gradient/derivatives.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "codegen/lang/parser.h"

namespace tctune::lang::gradient {
namespace {

// Rules are TC, in which x is the argument in question, y is the other one, f is the function's
// value and g is its gradient. A function has one rule for each argument, or one for them all.
// lgamma and tgamma have none, because digamma is no builtin.
const std::map<std::string_view, std::vector<std::string_view>>& rules() {
  static const std::map<std::string_view, std::vector<std::string_view>> kRules = {
      {"acos", {"-g * rsqrt(1 - x * x)"}},
      {"acosh", {"g * rsqrt(x * x - 1)"}},
      {"asin", {"g * rsqrt(1 - x * x)"}},
      {"asinh", {"g * rhypot(x, 1)"}},
      {"atan", {"g / (1 + x * x)"}},
      {"atan2", {"g * y / (x * x + y * y)", "-g * y / (x * x + y * y)"}},
      {"atanh", {"g / (1 - x * x)"}},
      {"cbrt", {"g / (3 * f * f)"}},
      {"ceil", {"0"}},
      {"copysign", {"x != 0 ? (f == x ? g : -g) : 0", "0"}},
      {"cos", {"-g * sin(x)"}},
      {"cosh", {"g * sinh(x)"}},
      {"cospi", {"-g * pi * sinpi(x)"}},
      {"cyl_bessel_i0", {"g * cyl_bessel_i1(x)"}},
      {"cyl_bessel_i1", {"x == 0 ? g / 2 : g * (cyl_bessel_i0(x) - f / x)"}},
      {"erf", {"g * erf_slope * exp(-x * x)"}},
      {"erfc", {"-g * erf_slope * exp(-x * x)"}},
      {"erfcinv", {"-g * exp(f * f) / erf_slope"}},
      {"erfcx", {"g * (2 * x * f - erf_slope)"}},
      {"erfinv", {"g * exp(f * f) / erf_slope"}},
      {"exp", {"g * f"}},
      {"exp10", {"g * f * ln10"}},
      {"exp2", {"g * f * ln2"}},
      {"expm1", {"g * exp(x)"}},
      {"fabs", {"x != 0 ? (x > 0 ? g : -g) : 0"}},
      {"fdim", {"x > y ? g : 0", "y > x ? -g : 0"}},
      {"fdivide", {"g / y", "-g * f / x"}},
      {"floor", {"0"}},
      {"fma", {"g * y", "g * y", "g"}},
      {"fmod", {"g", "-g * round((y - f) / x)"}},
      {"hypot", {"f != 0 ? g * x / f : 0"}},
      {"j0", {"-g * j1(x)"}},
      {"j1", {"x == 0 ? g / 2 : g * (j0(x) - f / x)"}},
      {"log", {"g / x"}},
      {"log10", {"g / (x * ln10)"}},
      {"log1p", {"g / (1 + x)"}},
      {"log2", {"g / (x * ln2)"}},
      {"logb", {"0"}},
      {"nextafter", {"g", "0"}},
      {"norm3d", {"f != 0 ? g * x / f : 0"}},
      {"norm4d", {"f != 0 ? g * x / f : 0"}},
      {"normcdf", {"g * exp(-x * x / 2) / root_two_pi"}},
      {"normcdfinv", {"g * exp(f * f / 2) * root_two_pi"}},
      {"pow", {"y != 0 ? g * y * pow(x, y - 1) : 0", "y != 0 ? g * f * log(y) : 0"}},
      {"rcbrt", {"-g * f / (3 * x)"}},
      {"remainder", {"g", "-g * round((y - f) / x)"}},
      {"rhypot", {"-g * x * f * f * f"}},
      {"rnorm3d", {"-g * x * f * f * f"}},
      {"rnorm4d", {"-g * x * f * f * f"}},
      {"round", {"0"}},
      {"rsqrt", {"-0.5 * g * f * f * f"}},
      {"sin", {"g * cos(x)"}},
      {"sinh", {"g * cosh(x)"}},
      {"sinpi", {"g * pi * cospi(x)"}},
      {"sqrt", {"g / (2 * f)"}},
      {"tan", {"g * (1 + f * f)"}},
      {"tanh", {"g * (1 - f * f)"}},
      {"trunc", {"0"}},
      {"y0", {"-g * y1(x)"}},
      {"y1", {"g * (y0(x) - f / x)"}},
  };
  return kRules;
}

// A literal is a float32, so a double needs the constant worked out.
struct Constant {
  std::string_view name;
  std::string_view as_float;
  std::string_view as_double;
};

constexpr auto kConstants = std::to_array<Constant>({
    {"pi", "3.14159265", "acos(minus_one)"},
    {"ln2", "0.693147181", "log(two)"},
    {"ln10", "2.30258509", "log(ten)"},
    {"erf_slope", "1.12837917", "2 / sqrt(pi)"},
    {"root_two_pi", "2.50662827", "sqrt(2 * pi)"},
});

std::optional<double> literal_value(const Formula& formula) {
  if (formula->kind == Kind::kReal) return formula->real;
  if (const auto number = formula.integer()) return static_cast<double>(*number);
  if (!formula.is("negate")) return std::nullopt;
  const std::optional<double> negated = literal_value(formula[0]);
  return negated ? std::optional(-*negated) : std::nullopt;
}

bool reads_floats(const Formula& formula) {
  if (!is_float(formula->type)) return false;
  return formula->kind == Kind::kRead || std::ranges::any_of(formula->operands, reads_floats);
}

std::optional<std::string_view> rule_for(const Formula& function, size_t argument) {
  const bool is_maximum = function.is("max") || function.is("fmax");
  if (is_maximum || function.is("min") || function.is("fmin")) {
    // Tensors share a tie. A fixed bound takes it all, so that relu has no slope at 0.
    if (reads_floats(function[1 - argument])) return "x == f ? (x == y ? g / 2 : g) : 0";
    return is_maximum ? "x > y ? g : 0" : "x < y ? g : 0";
  }
  const auto found = rules().find(function->name);
  if (found == rules().end()) return std::nullopt;
  return found->second[found->second.size() == 1 ? 0 : argument];
}

// Fills in the names of a rule.
class Instance {
 public:
  Instance(ScalarType type, std::map<std::string, Formula> names)
      : is_double_(type == ScalarType::kFloat64), names_(std::move(names)) {
    names_.emplace("minus_one", cast(ScalarType::kFloat64, -1));
    names_.emplace("two", cast(ScalarType::kFloat64, 2));
    names_.emplace("ten", cast(ScalarType::kFloat64, 10));
  }

  Formula of(std::string_view rule) const {
    const Source source("", fmt::format("def rule(float g) -> (d) {{ d = {} }}", rule), {});
    return convert(parse_definition(source, "").statements[0].value);
  }

 private:
  Formula convert(const syntax::Term& term) const {
    Formulas operands;
    operands.reserve(term.operands.size());
    for (const syntax::Term& operand : term.operands) operands.push_back(convert(operand));
    if (term.form == syntax::Form::kInteger) return static_cast<int64_t>(term.number);
    if (term.form == syntax::Form::kReal) return real(term.number);
    if (term.form == syntax::Form::kApply) return call(term.name, std::move(operands));
    if (term.form == syntax::Form::kName) {
      const auto* constant = std::ranges::find(kConstants, term.name, &Constant::name);
      if (constant == kConstants.end()) return names_.at(term.name);
      return labelled(of(is_double_ ? constant->as_double : constant->as_float), term.name);
    }
    if (operands.size() == 1) return -operands[0];
    if (term.name == "*") return operands[0] * operands[1];
    if (term.name == "/") return operands[0] / operands[1];
    return operation(term.name, std::move(operands));
  }

  bool is_double_;
  std::map<std::string, Formula> names_;
};

// For a literal exponent, the lower power is a literal too.
std::optional<Formula> pull_back_power(const Formula& power, const Formula& gradient) {
  const std::optional<double> exponent = literal_value(power[1]);
  if (!exponent || static_cast<float>(*exponent - 1) != *exponent - 1) return std::nullopt;
  Formula scaled = gradient * power[1];
  if (*exponent == 1) return scaled;
  if (*exponent == 2) return scaled * power[0];
  const Formula lower = *exponent < 1 ? -real(1 - *exponent) : real(*exponent - 1);
  return scaled * call("pow", {power[0], lower});
}

}  // namespace

bool is_flat(const Formula& function, size_t argument) {
  if (function.is("pow") && argument == 0 && is_zero(function[1])) return true;
  return function->kind == Kind::kCall && rule_for(function, argument) == "0";
}

std::optional<Formula> pull_back(const Formula& function, size_t argument, const Formula& gradient,
                                 const Formula& result) {
  const std::optional<std::string_view> rule = rule_for(function, argument);
  if (!rule) return std::nullopt;
  if (function.is("pow") && argument == 0) {
    if (std::optional<Formula> share = pull_back_power(function, gradient)) return share;
  }
  // A rule's arithmetic must be as wide as the builtin's own. Comparisons are that anyway.
  const bool only_compares = function->name.ends_with("min") || function->name.ends_with("max");
  const auto widened = [&](const Formula& operand) {
    const bool is_wide = is_float(operand->type) && function->type != ScalarType::kFloat64;
    return is_wide || only_compares ? operand : cast(function->type, operand);
  };
  // A saved result may have been rounded in another way, so it cannot say which argument it is.
  const bool picks = only_compares || function.is("copysign");
  std::map<std::string, Formula> names = {
      {"g", gradient}, {"f", picks ? function : result}, {"x", widened(function[argument])}};
  if (function->operands.size() > 1) names.emplace("y", widened(function[argument == 0 ? 1 : 0]));
  return Instance(function->type, std::move(names)).of(*rule);
}

}  // namespace tctune::lang::gradient
