#include "codegen/lang/scalars.h"

#include <gtest/gtest.h>

#include <cmath>

namespace tctune::lang {
namespace {

using enum ScalarType;

int64_t result(Operation operation, ScalarType type, int64_t left, int64_t right) {
  return normalized(unrounded_result(operation, type, {left}, {right}), type).integer;
}

TEST(Scalars, DivideAsEuclidDoes) {
  EXPECT_EQ(result(Operation::kDivide, kInt32, -7, 2), -4);
  EXPECT_EQ(result(Operation::kDivide, kInt32, -7, -2), 4);
  EXPECT_EQ(result(Operation::kRemainder, kInt32, -7, -2), 1);
  EXPECT_EQ(result(Operation::kDivide, kInt32, 7, 0), 0);
  EXPECT_EQ(result(Operation::kRemainder, kInt32, 7, 0), 0);
  EXPECT_EQ(result(Operation::kDivide, kInt64, INT64_MIN, -1), INT64_MIN);
}

TEST(Scalars, WrapAndKeepUnsignedValuesLarge) {
  EXPECT_EQ(result(Operation::kAdd, kInt8, 127, 1), -128);
  EXPECT_EQ(result(Operation::kSubtract, kUInt8, 0, 1), 255);
  EXPECT_EQ(result(Operation::kMultiply, kUInt64, -1, -1), 1);
  EXPECT_EQ(result(Operation::kDivide, kUInt64, -1, 2), INT64_MAX);
  EXPECT_EQ(result(Operation::kLess, kUInt64, -1, 1), 0);
  EXPECT_EQ(result(Operation::kLess, kInt64, -1, 1), 1);
}

TEST(Scalars, TreatANanAsUnequalAndAsTheLoser) {
  const Scalar nan = {.real = NAN};
  EXPECT_EQ(unrounded_result(Operation::kEqual, kFloat32, nan, nan).integer, 0);
  EXPECT_EQ(unrounded_result(Operation::kNotEqual, kFloat32, nan, nan).integer, 1);
  EXPECT_EQ(unrounded_result(Operation::kMaximum, kFloat32, nan, {.real = -2}).real, -2);
}

TEST(Scalars, SaturateWhenAFloatBecomesAnInteger) {
  EXPECT_EQ(converted({.real = 1e30}, kFloat64, kInt64).integer, INT64_MAX);
  EXPECT_EQ(converted({.real = 1e30}, kFloat64, kUInt64).integer, -1);
  EXPECT_EQ(converted({.real = -3.9}, kFloat64, kUInt8).integer, 0);
  EXPECT_EQ(converted({.real = -3.9}, kFloat64, kInt8).integer, -3);
  EXPECT_EQ(converted({.real = NAN}, kFloat64, kInt32).integer, 0);
  EXPECT_EQ(converted({.real = NAN}, kFloat64, kBool).integer, 1);
}

TEST(Scalars, RoundALargeIntegerOnce) {
  // As a double it would be exactly halfway between two floats, and then round down.
  const int64_t just_past_halfway = (int64_t{1} << 60) + (int64_t{1} << 36) + 1;
  EXPECT_EQ(converted({just_past_halfway}, kInt64, kFloat32).real, 0x1p60 + 0x1p37);
}

}  // namespace
}  // namespace tctune::lang
