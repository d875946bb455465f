#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "tests/tuner/reference/harness.h"
#include "tuner/reference/builtins.h"

namespace tctune::reference {
namespace {

using ::testing::ElementsAre;
using ::testing::NanSensitiveDoubleEq;
using ::testing::Pointwise;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kPi = std::numbers::pi;

// The definition of `y` from inputs that count up from 1.
struct CountingCase {
  std::string inputs;
  std::string body;
  Values y;
};

void expect_counting_cases(const std::vector<CountingCase>& cases) {
  for (const auto& [inputs, body, y] : cases) {
    SCOPED_TRACE(body);
    Harness harness(fmt::format("def f({}) -> (y) {{ {} }}", inputs, body), {});
    for (const lang::Tensor& tensor : harness.program().tensors) {
      Values counting(element_count(tensor.shape));
      std::iota(counting.begin(), counting.end(), 1);
      if (tensor.role == lang::Role::kInput) harness.set(tensor.name, counting);
    }
    harness.evaluate();
    EXPECT_EQ(harness.get("y"), y);
  }
}

// Evaluates expressions of `a` and `b` in one statement, as scalars and then as vectors.
void expect_expressions(const std::string& type, const Values& a, const Values& b,
                        const std::vector<std::pair<std::string, Values>>& cases) {
  std::string value;
  for (size_t row = 0; row < cases.size(); ++row) {
    value += fmt::format("r == {} ? double({}) : ", row, cases[row].first);
  }
  const std::string source = fmt::format(
      "def f({0}(N) A, {0}(N) B) -> (y) {{ y(r, i) = {1} 0 where r in 0:{2}, a = A(i), b = B(i) }}",
      type, value, cases.size());
  for (const Options& options : {Options{}, kAlwaysSchedule}) {
    Harness harness(source, {{"N", std::ssize(a)}}, lang::Numerics::kStrict, options);
    harness.set("A", a);
    harness.set("B", b);
    harness.evaluate();
    const Values y = harness.get("y");
    auto row = y.begin();
    for (const auto& [expression, wanted] : cases) {
      EXPECT_THAT(Values(row, row + std::ssize(a)), Pointwise(NanSensitiveDoubleEq(), wanted))
          << expression << " on " << type << " from work " << options.least_scheduled_work;
      row += std::ssize(a);
    }
  }
}

TEST(Values, OfInferredRanges) {
  Values sums;
  Values outer;
  for (int p = 0; p < 7; ++p) {
    for (int q = 0; q < 4; ++q) {
      double& sum = sums.emplace_back();
      for (int t = 0; t < 3; ++t) sum += ((p + q + t) * 9 + 2 * q + t + 1) * (t + 1);
      if (p < 3) outer.push_back((p + 1) * (q + 1) * (p + q + 1));
    }
  }
  expect_counting_cases({
      {"float(4,6) a, float(5) v", "y(r) +=! a(r,s)*v(s)", {55, 145, 235, 325}},
      {"float(12) x, float(5) w", "y(p) +=! x(p+t)*w(t)", {55, 70, 85, 100, 115, 130, 145, 160}},
      {"float(20) x, float(3) w", "y(p) +=! x(3*p+2*t)*w(t)", {22, 40, 58, 76, 94, 112}},
      {"float(10) x", "y(p) = x(3*p)", {1, 4, 7, 10}},
      {"float(10) x", "y(p) max=! x(3*p+t) where t in 0:3", {3, 6, 9}},
      {"float(4) x", "y(p) = x(p/3)", {1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4}},
      {"float(12,9) x, float(3) w", "y(p,q) +=! x(p+q+t, 2*q+t)*w(t)", sums},
      {"float(3) u, float(4) v, float(6) z", "y(p,q) = u(p)*v(q)*z(p+q)", outer},
      {"float(4) x", "y(p) = x(p%4) where p in 0:11", {1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3}},
      {"float(50,2) e, int32(3) id", "y(l,d) = e(id(l), d)", {3, 4, 5, 6, 7, 8}},
      {"float(8) x, float(3) w",
       "y(p) +=! (p+t >= 1 && p+t <= 8) ? x(p+t-1)*w(t) : 0.0 where p in 0:8, t in 0:3",
       {8, 14, 20, 26, 32, 38, 44, 23}},
  });
}

TEST(Values, OfRangesThatDoNotStartAtZero) {
  Values outer;
  for (int p = 1; p <= 7; ++p) {
    for (int q = 3; q <= 7; ++q) outer.push_back(p * q);
  }
  const std::string x = "float(7) x";
  expect_counting_cases({
      {x, "y(p,q) = x(p)*x(q+2)", outer},
      {x, "y(p) = x(p+1) - x(p)", {1, 1, 1, 1, 1, 1}},
      {x, "y(p) = x(x.0-1-p)", {7, 6, 5, 4, 3, 2, 1}},
      {x, "y(p) = x(4-p)", {5, 4, 3, 2, 1}},
      {x, "y(p) = x(p-2)", {0, 0, 1, 2, 3, 4, 5, 6, 7}},
      {x, "y(p) = x(p) where p in 2:5", {0, 0, 3, 4, 5}},
      {x, "y +=! x(t+2)", {28}},
      {x, "y(p) min=! x(p+t) where p in 1:3, t in 0:2", {kInfinity, 2, 3}},
  });
}

TEST(Values, OfStatements) {
  const std::string both = "float(2,3) a, float(2) b";
  expect_counting_cases({
      {both, "y(p) *=! a(p,t)", {6, 120}},
      {both, "y(p) min=! a(p,t)", {1, 4}},
      {both, "y(p) max=! -a(p,t)", {-1, -4}},
      {"int8(2,3) a", "y(p) max=! -a(p,t)", {-1, -4}},
      {"uint64(2,3) a", "y(p) min=! a(p,t)", {1, 4}},
      {"uint8(30) a", "y +=! a(t)", {465 - 256}},
      {both, "y(p) += a(p,t)", {6, 15}},
      {both, "y(p) = b(p) y(p) +=! a(p,t)", {6, 15}},
      {both, "y(p) = b(p) y(p) += a(p,t) y(q) *= b(q)", {7, 34}},
      {both, "y(p) +=! b(p) where t in 0:3", {1, 2}},
      {both, "y(p) +=! a(p,t) where t in 0:2 y(p) += a(p,t)", {9, 24}},
      {both, "y(p) = b(p) z(p) = 10*y(p) y(p) = y(p) + z(p)", {11, 22}},
      {both, "y(p,q) = 1.0 where exists a(p,q)", {1, 1, 1, 1, 1, 1}},
      {"float gain, float(2) b", "y(p) = p == 0 ? 0 : gain * b(p) / 4", {0, 0.5}},
      {"", "y = 1e-8", {1e-8F}},
      {"bool(1) b", "y(p) = !b(p)", {0}},
      // 5050 is a tie, and a half-precision accumulator would not reach it.
      {"half(100) a", "y +=! a(t)", {5048}},
      {"float(2,1,1,2,1,1,1,2) a", "y(p,q,r,s,t,u,v) +=! a(v,u,t,k,s,r,q,p)", {4, 12, 6, 14}},
  });
}

TEST(Values, SumsAccumulateInDouble) {
  Harness harness("def f(float(N) x) -> (y) { y +=! x(i) }", {{"N", 3}});
  harness.set("x", {1e8, 1, -1e8});
  harness.evaluate();
  EXPECT_THAT(harness.get("y"), ElementsAre(1));
}

TEST(Values, OfInt32Arithmetic) {
  constexpr double kLeast = -2147483648.0;
  constexpr double kMost = 2147483647;
  expect_expressions("int32", {-7, -7, 7, 5, kLeast, kMost, -1, kLeast},
                     {2, -2, -2, 0, -1, 1, kLeast, kLeast},
                     {{"a / b", {-4, 4, -3, 0, kLeast, kMost, 1, 1}},
                      {"a % b", {1, 1, 1, 0, 0, 0, kMost, 0}},
                      {"int64(a) / uint16(b)", {-4, -1, 0, 0, -32769, kMost, 0, 0}},
                      {"a / 7", {-1, -1, 1, 0, -306783379, 306783378, -1, -306783379}},
                      {"a % 7", {0, 0, 0, 5, 5, 1, 6, 5}},
                      {"a + b", {-5, -9, 5, 5, kMost, kLeast, kMost, 0}},
                      {"a * b", {-14, 14, -14, 0, kLeast, kMost, kLeast, 0}},
                      {"a + 1 > a", {1, 1, 1, 1, 1, 0, 1, 1}},
                      {"a * 2 / 2", {-7, -7, 7, 5, 0, -1, -1, 0}},
                      {"int64(a - b)", {-9, -5, 9, 5, kLeast + 1, kMost - 1, kMost, 0}},
                      {"-a", {7, 7, -7, -5, kLeast, -kMost, 1, kLeast}},
                      {"uint8(a)", {249, 249, 7, 5, 0, 255, 255, 0}},
                      {"bool(b)", {1, 1, 1, 0, 1, 1, 1, 1}},
                      {"i * 1073741824 < 0", {0, 0, 1, 1, 0, 0, 1, 1}},
                      {"(i - 3) / 2", {-2, -1, -1, 0, 0, 1, 1, 2}}});
}

TEST(Values, OfOtherIntegerTypes) {
  expect_expressions("int8", {-128, 127, -7, 100}, {-1, 127, 2, 0},
                     {{"a / b", {-128, 1, -4, 0}},
                      {"a * b", {-128, 1, -14, 0}},
                      {"a + 1", {-127, 128, -6, 101}},
                      {"uint16(a)", {65408, 127, 65529, 100}},
                      {"min(a, b)", {-128, 127, -7, 0}}});
  expect_expressions("uint32", {4294967295, 1, 7, 0}, {2, 2, 0, 1},
                     {{"a / b", {2147483647, 0, 0, 0}},
                      {"a - b", {4294967293, 4294967295, 7, 4294967295}},
                      {"a < b", {0, 1, 0, 1}},
                      {"a < 0", {1, 0, 0, 0}},
                      {"float(a)", {0x1p32, 1, 7, 0}}});
  expect_expressions("int64", {-0x1p63, 0x1p62, -7, 0x1p40}, {-1, 2, 2, 3},
                     {{"a / b", {-0x1p63, 0x1p61, -4, 366503875925}},
                      {"a * b", {-0x1p63, -0x1p63, -14, 0x3p40}},
                      {"int32(a + b)", {-1, 2, -5, 3}},
                      {"uint64(a) % uint64(10)", {8, 4, 9, 6}}});
}

TEST(Values, OfFloatsThatAreNotFinite) {
  for (const char* type : {"float", "double"}) {
    expect_expressions(type, {kNan, 1, kNan, kInfinity, -0.0, -2.5, 0x1p70, -kInfinity},
                       {1, kNan, kNan, kInfinity, 0, -3, 0, 0},
                       {{"min(a, b)", {1, 1, kNan, kInfinity, 0, -3, 0, -kInfinity}},
                        {"fmax(a, b)", {1, 1, kNan, kInfinity, 0, -2.5, 0x1p70, 0}},
                        {"a == a", {0, 1, 0, 1, 1, 1, 1, 1}},
                        {"a != b", {1, 1, 1, 0, 0, 1, 1, 1}},
                        {"!(a < b)", {1, 1, 1, 1, 1, 1, 1, 0}},
                        {"a >= b", {0, 0, 0, 1, 1, 1, 1, 0}},
                        {"((a + 1) - a) * ((a + 1) - a)", {kNan, 1, kNan, kNan, 1, 1, 0, kNan}},
                        {"a - a", {kNan, 0, kNan, kNan, 0, 0, 0, kNan}},
                        {"a * 0", {kNan, 0, kNan, kNan, 0, 0, 0, kNan}},
                        {"1 / -(b * b)",
                         {-1, kNan, kNan, 0, -kInfinity, *type == 'f' ? -1 / 9.0F : -1 / 9.0,
                          -kInfinity, -kInfinity}},
                        {"int32(a)", {0, 1, 0, 2147483647, 0, -2, 2147483647, -2147483648.0}},
                        {"int64(a)", {0, 1, 0, 0x1p63, 0, -2, 0x1p63, -0x1p63}},
                        {"7 / int64(a)", {0, 7, 0, 0, 0, -3, 0, 0}},
                        {"int8(a)", {0, 1, 0, 127, 0, -2, 127, -128}},
                        {"uint64(a)", {0, 1, 0, 0x1p64, 0, 0, 0x1p64, 0}},
                        {"bool(a)", {1, 1, 1, 1, 0, 1, 1, 1}}});
  }
}

TEST(Values, ExtremaPassOverNan) {
  Harness harness("def f(float(2,3) x) -> (low, high) { low(r) min=! x(r,c) high(r) max=! x(r,c) }",
                  {});
  harness.set("x", {kNan, 2, -1, kNan, kNan, kNan});
  harness.evaluate();
  EXPECT_THAT(harness.get("low"), ElementsAre(-1, kInfinity));
  EXPECT_THAT(harness.get("high"), ElementsAre(2, -kInfinity));
}

TEST(Values, AreThoseOfFloat32CodeAtDiscontinuities) {
  // 0.7f * 10 is below 7 until it is rounded.
  expect_expressions("float", {0.7, 0.9}, {0, 0}, {{"int32(a * 10)", {7, 9}}});
  Harness harness(R"(def f(float(R,C) x) -> (count) {
      peak(r) max=! exp(0.3 * x(r,c) + 0.1)
      count(r) +=! int32(exp(0.3 * x(r,c) + 0.1) == peak(r)) })",
                  {{"R", 40}, {"C", 19}}, lang::Numerics::kStrict, kAlwaysSchedule);
  harness.generate(Pass::kRandom);
  harness.evaluate();
  EXPECT_EQ(harness.get("count"), Values(40, 1));
}

TEST(Values, SubscriptsOfAnyTypeAreClamped) {
  Harness harness(R"(def f(float(300) x, int8(3) a, uint64(3) b, int64(3) c) -> (y) {
      y(i) = x(a(i)) + 1000 * x(b(i)) + 1000000 * double(x(c(i))) })",
                  {});
  Values counting(300);
  std::iota(counting.begin(), counting.end(), 1);
  harness.set("x", counting);
  harness.set("a", {-5, 127, 3});
  harness.set("b", {0x1p63, 0x1p32, 4});
  harness.set("c", {-0x1p40, 0x1p32, 5});
  harness.evaluate();
  EXPECT_THAT(harness.get("y"), ElementsAre(1'300'001, 300'300'128, 6'005'004));
}

TEST(Values, HalfPrecisionRoundsToEvenEverywhere) {
  struct Format {
    const char* name;
    uint16_t (*encode)(float);
    float (*decode)(uint16_t);
  };
  for (const auto& [name, encode, decode] :
       {Format{"half", to_float16, from_float16}, Format{"bfloat16", to_bfloat16, from_bfloat16}}) {
    Harness harness(
        fmt::format(
            "def f(float(N) x, {0}(N) h) -> (y, z) {{ y(i) = {0}(x(i)) z(i) = float(h(i)) }}",
            name),
        {{"N", 1 << 18}}, lang::Numerics::kStrict, kAlwaysSchedule);
    const auto x = harness.elements<uint32_t>("x");
    const auto h = harness.elements<uint16_t>("h");
    // Every exponent, with both formats' ties and their neighbours.
    constexpr std::array<uint32_t, 4> kLowBits = {0x8000, 0x1000, 0x8001, 0xefff};
    for (uint32_t i = 0; i < x.size(); ++i) {
      h[i] = i / 4;
      x[i] = i / 4 << 16 | (i % 5 == 0 ? 0xf000 : kLowBits[i % 4]);
    }
    harness.evaluate();
    const auto same = [](float a, float b) {
      return std::bit_cast<int>(a) == std::bit_cast<int>(b) || (std::isnan(a) && std::isnan(b));
    };
    const auto y = harness.elements<uint16_t>("y");
    const auto z = harness.elements<float>("z");
    for (size_t i = 0; i < x.size(); ++i) {
      ASSERT_TRUE(same(decode(y[i]), decode(encode(std::bit_cast<float>(x[i]))))) << name << x[i];
      ASSERT_TRUE(same(z[i], decode(h[i]))) << name << h[i];
    }
  }
  // Rounding by way of float32 would make this a tie.
  expect_expressions("double", {1 + 0x1p-11 + 0x1p-40}, {0}, {{"half(a)", {1 + 0x1p-10}}});
}

TEST(Values, ReachPastTwoGigabytes) {
  const lang::Program program =
      lang::analyze("def f(float(R,C) x, int32(2) rows) -> (y) { y(i) = x(rows(i), C - 1) }",
                    {{"R", 40000}, {"C", 65536}});
  const size_t size = value_bytes(program.tensors[0]);
  // Only the pages that are touched take memory.
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  const std::span x(static_cast<float*>(memory), size / sizeof(float));
  x.back() = 3;
  x[size_t{9001} * 65536 - 1] = 4;
  std::array<int32_t, 2> rows = {39999, 9000};
  std::array<float, 2> y{};
  const std::array<std::span<std::byte>, 3> tensors = {std::as_writable_bytes(x),
                                                       std::as_writable_bytes(std::span(rows)),
                                                       std::as_writable_bytes(std::span(y))};
  evaluate(program, tensors);
  munmap(memory, size);
  EXPECT_THAT(y, ElementsAre(3, 4));
}

TEST(Values, MemoryOfTheWrongSizeIsRefused) {
  Harness harness("def f(float(3) x) -> (y) { y(i) = x(i) }", {});
  harness.set("x", {1, 2});
  EXPECT_THROW(harness.evaluate(), std::invalid_argument);
}

struct KnownValue {
  const char* name;
  Values arguments;
  double result;
};

TEST(Builtins, GiveKnownValues) {
  const double ln2 = std::numbers::ln2;
  const std::vector<KnownValue> known = {{"acos", {0.5}, kPi / 3},
                                         {"acosh", {1.25}, ln2},
                                         {"asin", {0.5}, kPi / 6},
                                         {"asinh", {0.75}, ln2},
                                         {"atan", {1}, kPi / 4},
                                         {"atanh", {0.5}, 0.54930614433405485},
                                         {"cbrt", {-27}, -3},
                                         {"ceil", {-1.5}, -1},
                                         {"cos", {1}, 0.54030230586813972},
                                         {"cosh", {1}, 1.5430806348152437},
                                         {"cospi", {1000.75}, -std::sqrt(0.5)},
                                         {"cyl_bessel_i0", {-1}, 1.2660658777520084},
                                         {"cyl_bessel_i1", {-1}, -0.56515910399248503},
                                         {"erf", {1}, 0.84270079294971487},
                                         {"erfc", {2}, 0.0046777349810472658},
                                         {"erfcinv", {1.5}, -0.47693627620446987},
                                         {"erfcx", {1}, 0.42758357615580700},
                                         {"erfcx", {100}, 0.0056416137829894329},
                                         {"erfinv", {0.5}, 0.47693627620446987},
                                         {"exp", {1}, std::numbers::e},
                                         {"exp2", {-3}, 0.125},
                                         {"exp10", {3}, 1000},
                                         {"expm1", {0x1p-30}, 0x1p-30 + 0x1p-61},
                                         {"fabs", {-2}, 2},
                                         {"floor", {-1.5}, -2},
                                         {"j0", {1}, 0.76519768655796655},
                                         {"j1", {1}, 0.44005058574493352},
                                         {"lgamma", {3}, ln2},
                                         {"log", {2}, ln2},
                                         {"log2", {8}, 3},
                                         {"log10", {1000}, 3},
                                         {"log1p", {1}, ln2},
                                         {"logb", {-10}, 3},
                                         {"normcdf", {1}, 0.84134474606854295},
                                         {"normcdfinv", {0.25}, -0.67448975019608174},
                                         {"rcbrt", {-8}, -0.5},
                                         {"round", {-2.5}, -3},
                                         {"rsqrt", {16}, 0.25},
                                         {"sin", {1}, 0.84147098480789651},
                                         {"sinh", {1}, 1.1752011936438014},
                                         {"sinpi", {1001.25}, -std::sqrt(0.5)},
                                         {"sqrt", {2}, std::numbers::sqrt2},
                                         {"tan", {1}, 1.5574077246549022},
                                         {"tanh", {1}, 0.76159415595576489},
                                         {"tgamma", {0.5}, std::sqrt(kPi)},
                                         {"trunc", {-1.5}, -1},
                                         {"y0", {1}, 0.088256964215676958},
                                         {"y1", {1}, -0.78121282130028872},
                                         {"atan2", {1, -1}, 3 * kPi / 4},
                                         {"copysign", {2, -1}, -2},
                                         {"fdim", {5, 3}, 2},
                                         {"fdivide", {1, 4}, 0.25},
                                         {"fmax", {1, 2}, 2},
                                         {"fmin", {1, 2}, 1},
                                         {"fmod", {-7, 4}, -3},
                                         {"hypot", {3, 4}, 5},
                                         {"pow", {-2, 3}, -8},
                                         {"remainder", {7, 4}, -1},
                                         {"rhypot", {3, 4}, 0.2},
                                         {"fma", {2, 3, 4}, 10},
                                         {"norm3d", {1, 2, 2}, 3},
                                         {"rnorm3d", {1, 2, 2}, 1.0 / 3},
                                         {"norm4d", {1, 2, 2, 4}, 5},
                                         {"rnorm4d", {1, 2, 2, 4}, 0.2}};
  std::string value;
  Values arguments(4 * known.size());
  for (size_t row = 0; row < known.size(); ++row) {
    std::ranges::copy(known[row].arguments, &arguments[4 * row]);
    const std::string list = std::string("a,b,c,d").substr(0, 2 * known[row].arguments.size() - 1);
    value += fmt::format("r == {} ? {}({}) : ", row, known[row].name, list);
  }
  for (const auto& [type, precision] : {std::pair("float", 0x1p-24), std::pair("double", 1e-15)}) {
    Harness harness(fmt::format("def f({}(R,4) x) -> (y) {{ y(r) = {} 0 where a = x(r,0), b = "
                                "x(r,1), c = x(r,2), d = x(r,3) }}",
                                type, value),
                    {{"R", std::ssize(known)}});
    harness.set("x", arguments);
    harness.evaluate();
    const Values y = harness.get("y");
    for (size_t row = 0; row < known.size(); ++row) {
      EXPECT_NEAR(y[row], known[row].result, precision * std::abs(known[row].result))
          << known[row].name << " on " << type;
    }
  }
}

TEST(Builtins, FollowCudaAtTheEdges) {
  const std::vector<KnownValue> known = {{"erfinv", {-1}, -kInfinity},
                                         {"erfinv", {1.5}, kNan},
                                         {"erfcinv", {0}, kInfinity},
                                         {"erfcinv", {2}, -kInfinity},
                                         {"normcdfinv", {0}, -kInfinity},
                                         {"normcdfinv", {kNan}, kNan},
                                         {"erfcx", {kInfinity}, 0},
                                         {"erfcx", {-kInfinity}, kInfinity},
                                         {"sinpi", {3}, 0},
                                         {"cospi", {2.5}, 0},
                                         {"cospi", {kInfinity}, kNan},
                                         {"rsqrt", {0}, kInfinity},
                                         {"cyl_bessel_i1", {-kInfinity}, -kInfinity},
                                         {"cyl_bessel_i1", {0}, 0},
                                         {"norm3d", {kNan, 1, kInfinity}, kInfinity},
                                         {"rhypot", {0x3p1000, 0x4p1000}, 0x1p-1000 / 5},
                                         {"nextafter", {1, 2}, 1 + 0x1p-52}};
  for (auto [name, at, result] : known) {
    at.resize(4);
    const double got = call_builtin(find_builtin(name), 0, at[0], at[1], at[2], at[3]);
    EXPECT_TRUE(got == result || (std::isnan(got) && std::isnan(result))) << name << " " << got;
  }
  EXPECT_EQ(call_builtin(find_builtin("nextafter"), 1, 1, 2, 0, 0), 1 + 0x1p-23);
}

}  // namespace
}  // namespace tctune::reference
