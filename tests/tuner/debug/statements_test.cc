// Whom a checked run blames. The reference stands in for the device.
#include "tuner/debug/statements.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstring>

#include "codegen/lang/front_end.h"
#include "tuner/measure/exposed.h"
#include "tuner/reference/reference.h"

namespace tctune::debug {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr float kInf = INFINITY;

// A program of one input, x. Its statements start on line 2.
struct Computed {
  Computed(const std::string& body, const std::vector<float>& x, const std::string& output = "y") {
    problem.set_filename("f.tc");
    problem.set_source("def f(float(N) x) -> (" + output + ") {\n" + body + "\n}");
    (*problem.mutable_sizes())["N"] = std::ssize(x);
    program = lang::analyze(problem);
    std::vector<std::span<std::byte>> spans;
    memory.reserve(program.tensors.size());
    spans.reserve(program.tensors.size());
    for (const lang::Tensor& tensor : program.tensors) {
      std::vector<std::byte>& bytes =
          memory.emplace_back(element_count(tensor.shape) * byte_size(tensor.type));
      spans.emplace_back(bytes);
      contents.emplace_back(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    }
    std::memcpy(memory[0].data(), x.data(), memory[0].size());
    reference::evaluate(measure::with_temporaries_exposed(program), spans);
  }

  v1::RunCheck check(const std::stop_token& stop = {}) const {
    return check_statements(Listing(problem, program), contents, stop);
  }

  v1::Problem problem;
  lang::Program program;
  std::vector<std::vector<std::byte>> memory;
  Contents contents;
};

TEST(Statements, TheMakerIsNamedAndNotThoseThatPassItOn) {
  const v1::Finding failure =
      Computed("y(i) = x(i) - 1\ny(i) = log( # why\n  y(i))  y(i) = 2 * y(i)", {3, 0.5, 2, -1})
          .check()
          .failure();
  EXPECT_EQ(failure.kind(), v1::FINDING_KIND_NAN);
  EXPECT_EQ(failure.cause(), v1::FINDING_CAUSE_STATEMENT);
  EXPECT_EQ(failure.tensor(), "y.2");
  EXPECT_THAT(failure.index(), ElementsAre(1));
  EXPECT_EQ(failure.count(), 2);
  EXPECT_EQ(failure.message(),
            "f.tc:3: error: this statement makes a NaN in y.2(1) and 1 more of its 4 elements\n"
            "    y(i) = log( y(i))\n"
            "  log(-0.5) gives NaN\n"
            "  from y.1(1) = -0.5");
}

TEST(Statements, EachStepToTheValueIsShown) {
  const auto message = [](const std::string& body, const std::vector<float>& x,
                          const std::string& output = "y") {
    return Computed(body, x, output).check().failure().message();
  };
  EXPECT_THAT(message("y(i) = 2 * (exp(x(i)) / (1 + exp(x(i))))", {1, 100}),
              HasSubstr("exp(100) gives inf, then inf / inf gives NaN\n  from x(1) = 100"));
  EXPECT_THAT(message("y +=! x(k)", {1, 3e38, 3e38}),
              AllOf(HasSubstr("makes infinity in y\n"), HasSubstr("3e+38 + 3e+38 gives inf"),
                    HasSubstr("at k = 2")));
  EXPECT_THAT(message("y max=! 1 / x(k)", {1, 0, 2}),
              HasSubstr("1 / 0 gives inf\n  at k = 1\n  from x(1) = 0"));
  EXPECT_THAT(message("y +=! half(x(k))", {6e4, 6e4}),
              AllOf(HasSubstr("120000 is too large for float16"),
                    HasSubstr("the reduction for y = 120000")));
  EXPECT_THAT(message("y(i) = half(x(i) > 0 ? x(i) : -1e9)", {1, -1}),
              AllOf(HasSubstr("makes -infinity in y(1)"), HasSubstr("too large for float16")));
}

TEST(Statements, WhatIsNotStoredOrNotChosenDoesNotCount) {
  const v1::RunCheck check =
      Computed("y(i) = 1 / (1 + exp(-x(i))) + (x(i) > 0 ? log(x(i)) : 0.0)", {-200, 1}).check();
  EXPECT_TRUE(check.passed()) << check.failure().message();
  EXPECT_EQ(check.notes_size(), 0);
}

const std::string kMaskedSoftmax =
    "s(i) = x(i) > 0 ? x(i) : -1.0 / 0.0\ntop max=! s(i)\ny(i) = exp(s(i) - top)";

TEST(Statements, AMaskIsMeantUntilItLeavesNothing) {
  const v1::RunCheck some = Computed(kMaskedSoftmax, {1, -1, -1}).check();
  EXPECT_TRUE(some.passed()) << some.failure().message();
  ASSERT_EQ(some.notes_size(), 1);
  EXPECT_EQ(some.notes(0).cause(), v1::FINDING_CAUSE_CONSTANT);
  EXPECT_EQ(some.notes(0).statement().line(), 2);
  EXPECT_EQ(some.notes(0).count(), 2);

  const v1::RunCheck all = Computed(kMaskedSoftmax, {-1, -1}).check();
  EXPECT_EQ(all.failure().statement().line(), 4);
  EXPECT_THAT(all.failure().message(), HasSubstr("-inf - -inf gives NaN"));
}

TEST(Statements, TheStartOfAMaximumIsMeant) {
  const v1::RunCheck check = Computed("y(p) max=! x(p - 1 + t) where t in 0:2", {1, 2, 3}).check();
  EXPECT_TRUE(check.passed()) << check.failure().message();
  ASSERT_EQ(check.notes_size(), 1);
  EXPECT_THAT(check.notes(0).message(), HasSubstr("on purpose, -infinity in y(0)\n"));
}

TEST(Statements, AMaximumOfNansMakesAnInfinity) {
  EXPECT_THAT(Computed("y max=! x(k)", {NAN, NAN}).check().failure().message(),
              HasSubstr("passes over NaN, and stays at -inf\n  at k = 0\n  from x(0) = NaN"));
  EXPECT_TRUE(Computed("y max=! x(k)", {NAN, kInf}).check().passed());
  EXPECT_TRUE(Computed("y max=! x(k)", {-kInf, -kInf}).check().passed());
}

TEST(Statements, AnInputFailsOnlyIfItsNanReachesAnOutput) {
  const std::string body = "t(i) = i > 0 ? x(i) : 0.0 where i in 0:N\ny +=! t(i)";
  const v1::RunCheck hidden = Computed(body, {NAN, 1, kInf}).check();
  EXPECT_TRUE(hidden.passed()) << hidden.failure().message();
  ASSERT_EQ(hidden.notes_size(), 2);
  EXPECT_EQ(hidden.notes(1).message(), "note: the input x holds infinity in x(2)");

  const v1::RunCheck passed_on = Computed(body, {NAN, 1, NAN}).check();
  EXPECT_EQ(passed_on.failure().cause(), v1::FINDING_CAUSE_INPUT);
  EXPECT_THAT(passed_on.failure().message(), HasSubstr("x(2) reaches y"));
  EXPECT_EQ(passed_on.notes_size(), 0);

  const v1::RunCheck cancelled = Computed(body, {0, kInf, -kInf}).check();
  EXPECT_EQ(cancelled.failure().statement().line(), 3);
  EXPECT_THAT(cancelled.failure().message(), HasSubstr("inf + -inf gives NaN"));
}

TEST(Subscripts, TheEarliestBadOneIsNamedWithItsRange) {
  const v1::Finding failure =
      Computed("y(i, j) = (i + j > 5 ? x(i + j) : 0.0) + x(int32(x(i))) where i in 0:N, j in 0:4",
               {0, -2, 1, 7})
          .check()
          .failure();
  EXPECT_EQ(failure.kind(), v1::FINDING_KIND_OUT_OF_RANGE);
  EXPECT_THAT(failure.index(), ElementsAre(1, 0));
  EXPECT_EQ(failure.count(), 8);
  EXPECT_EQ(failure.subscript().value(), -2);
  EXPECT_EQ(failure.subscript().extent(), 4);
  EXPECT_THAT(
      failure.message(),
      AllOf(HasSubstr("reads x(-2), which is out of range: dimension 0 of x goes from 0 to 3"),
            HasSubstr("at i = 1, j = 0\n  from x(1) = -2")));
}

TEST(Subscripts, OnlyEvaluatedReadsCount) {
  const auto padded = [](const std::string& last) {
    return Computed("y(p) +=! p + t >= 1 && p + t <= " + last +
                        " ? x(p + t - 1) : 0.0 where p in 0:N, t in 0:3",
                    {1, 2, 3})
        .check();
  };
  EXPECT_TRUE(padded("N").passed());
  EXPECT_THAT(padded("N + 1").failure().message(),
              AllOf(HasSubstr("reads x(3)"), HasSubstr("at p = 2, t = 2")));
  EXPECT_TRUE(Computed("y(i) = k >= N || x(k) > 0 where i in 0:N, k = int32(x(i))", {9, 0})
                  .check()
                  .passed());
}

TEST(Evaluator, AgreesWithTheReferenceOnIntegers) {
  const Computed computed(
      "y(i) = int64(int8(x(i))) / -7 + int32(x(i)) % -5 + uint8(int32(x(i)) * 3) + "
      "int64(uint64(int64(x(i))) / uint64(3) > uint64(9)) + max(-i, int16(x(i))) + 5 / (i - 1)",
      {-300.5, -13, NAN, 0, 17.9, 1e6});
  const lang::Statement& statement = computed.program.statements.back();
  const std::stop_token never;
  Evaluator evaluator(computed.program, statement, computed.contents, never);
  for (int64_t offset = 0; offset < 6; ++offset) {
    int64_t expected = 0;
    std::memcpy(&expected, &computed.memory[statement.tensor][offset * 8], 8);
    evaluator.move_to(offset);
    EXPECT_EQ(evaluator.evaluate(*statement.value).integer, expected) << offset;
  }
}

TEST(Statements, AStopEndsTheCheck) {
  const std::stop_source source;
  source.request_stop();
  EXPECT_THROW(Computed("y(i) = x(i)", {NAN}).check(source.get_token()), CancelledError);
}

}  // namespace
}  // namespace tctune::debug
