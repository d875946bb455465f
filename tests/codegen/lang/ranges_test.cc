// Range inference, and the checks that follow it.
#include <random>

#include "tests/codegen/lang/analysis.h"

namespace tctune::lang {
namespace {

// The ranges of the last statement's indices, such as "p 0:8, t 0:5".
std::string ranges_of(const Program& program) {
  std::vector<std::string> ranges;
  for (const Axis& axis : program.statements.back().axes) {
    ranges.push_back(fmt::format("{} {}:{}", axis.name, axis.begin, axis.end));
  }
  return fmt::to_string(fmt::join(ranges, ", "));
}

struct Row {
  const char* inputs;
  const char* body;
  const char* expected;
};

TEST(Ranges, AreTheLargestThatKeepReadsInside) {
  for (const Row& row : std::initializer_list<Row>{
           {"float(4,6) a, float(5) v", "y(r) +=! a(r,s)*v(s)", "r 0:4, s 0:5"},
           {"float(12) x, float(5) w", "y(p) +=! x(p+t)*w(t)", "p 0:8, t 0:5"},
           {"float(20) x, float(3) w", "y(p) +=! x(3*p+2*t)*w(t)", "p 0:6, t 0:3"},
           {"float(10) x", "y(p) = x(3*p)", "p 0:4"},
           {"float(10) x", "y(p) max=! x(3*p+t) where t in 0:3", "p 0:3, t 0:3"},
           {"float(4) x", "y(p) = x(p/3)", "p 0:12"},
           {"float(12,9) x, float(3) w", "y(p,q) +=! x(p+q+t, 2*q+t)*w(t)", "p 0:7, q 0:4, t 0:3"},
           {"float(3) u, float(4) v, float(6) z", "y(p,q) = u(p)*v(q)*z(p+q)", "p 0:3, q 0:4"},
           {"float(4) x", "y(p) = x(p%x.0) where p in 0:11", "p 0:11"},
           {"float(7) x", "y(p,q) = x(p)*x(q+2)", "p 0:7, q 0:5"},
           {"float(7) x", "y(p) = x(p+1) - x(p)", "p 0:6"},
           {"float(7) x", "y(p) = x(x.0-1-p)", "p 0:7"},
           {"float(7) x", "y(p) = x(4-p)", "p 0:5"},
           {"float(7) x", "y +=! x(t+2)", "t -2:5"},
           {"float(2,3) m", "y(p,q) = 1.0 where exists m(p,q)", "p 0:2, q 0:3"},
           {"float(9) x, float(2) s", "y(p) = x(s.0*p)", "p 0:5"},
           {"float(9) x, float(2) s", "y(p) = x(p) where v = s(p)", "p 0:9"},
           {"float(9) x", "y(p) +=! x(p) where t in 0:3", "p 0:9"},
           {"float(9) x", "y(p) +=! x(p) * t where t in -1:2", "p 0:9, t -1:2"},
           {"float(3) x", "y(p) = p where n = x.0 * x.0, p in 0:n", "p 0:9"},
           {"float(1) x", "y(p) = p where p in 0:(x.0 > 1 ? 8 / (x.0 - 1) : 5)", "p 0:5"},
           {"float(4,3) x", "y(p) = x(p/3, p%3)", "p 0:12"},
           {"float(9) x", "y(p) = x(3*p - p)", "p 0:5"},
           {"float(9) x", "y(p) = x(int64(p) * 2)", "p 0:5"},
           {"float(5) x", "y(p) = x(p - p/2)", "p 0:9"},
           {"float(5) x", "y(p) = x(max(p-1, 0))", "p 0:6"},
           {"float(5) x", "y(p) = x(max(p-2, 2-p))", "p 0:7"},
           {"float(5) x", "y +=! x(t / -2)", "t -8:2"},
           {"float(6) x", "y(p) +=! x((p+t)/2 + t%2) where t in 0:4", "p 0:7, t 0:4"},
           {"float(5) x", "y(p) = x(int32(floor(p * 0.5))) where p in 0:10", "p 0:10"},
           {"float(9) x", "t(p) = x(2*p) y(p) = 1 where p in 0:t.0", "p 0:5"},
           {"float(9) x, float(4) w", "y(p) = w(p) y(q) += x(q)", "q 0:4"},
       }) {
    const Program program = program_of(row.inputs, row.body);
    EXPECT_EQ(ranges_of(program), row.expected) << row.body;
    EXPECT_THAT(warnings_of(program), IsEmpty()) << row.body;
  }
}

TEST(Ranges, ThatCannotBeFoundAreExplained) {
  for (const Row& row : std::initializer_list<Row>{
           {"float(3) u, float(4) v, float(5) z", "y(p,q) = u(p)*v(q)*z(p+q)",
            "is 5 at p = 2, q = 3, which is out of bounds for dimension 0 of 'z'"},
           {"float(9) x", "y(p) +=! x(p+t)", "range of 'p' and 't'; add a clause such as 'where"},
           {"float(9) x", "y(p,q) = x(p)", "cannot infer the range of 'q'"},
           {"float(4) x", "y(p) = x(p%x.0)", "cannot infer the range of 'p'"},
           {"float(4) x", "y(p) = x(min(p, 3))", "cannot infer the range of 'p'"},
           {"float(4) x", "y(p) = x(p*p)", "cannot infer the range of 'p'"},
           {"float(9) x, int32 s", "y(p) = x(s*p)", "cannot infer the range of 'p'"},
           {"float(3) x, float(5) w", "y(p) +=! x(p+t)*w(t)", "the range of 'p' is empty"},
           {"float(3) x", "y(p) = x(p+3)", "the range of 'p' is empty"},
           {"", "y(p) = 1 where p in 6:2", "the range 6:2 of 'p' is empty"},
           {"", "y(p) = 1 where p in -1:2", "tensors start at 0"},
           {"float(3) x", "y = x(3)", "the subscript is 3, which is out of bounds"},
           {"float(3) x", "y(p) = x(p) where p in 0:4", "is 3 at p = 3"},
           {"float(3) x", "y(p) = x(p%4) where p in 0:1000000", "is 3 at p = 3"},
           {"float(3) x", "y(p) = x(int32(p * 0.5)) where p in 0:7", "is 3 at p = 6"},
           {"float(3) x", "y(p) = x(p/1000000000)", "overflows int32"},
           {"int32 s", "y(p) = 1 where p in 0:s", "cannot depend on a tensor's values"},
           {"", "y(p) +=! t where p in 0:3, t in 0:p", "cannot depend on the index 'p'"},
           {"", "y(p) = 1 where p in 0:2.0", "must be integer expressions"},
           {"", "y(p) = 1 where p in 0:int32(sqrt(4))", "must be integer expressions"},
           {"", "y(p) = 1 where p in 0:3, p in 0:4", "already has a range"},
           {"float(3) x", "y(p) = 1 where x in 0:3", "'x' is a tensor, but an index is needed"},
       }) {
    EXPECT_THAT(error_of(row.inputs, row.body), HasSubstr(row.expected)) << row.body;
  }
}

TEST(Ranges, AGatherIsBoundedByItsInnerReadOnly) {
  const Program gather = program_of("float(50,8) e, int32(6) id", "y(l,d) = e(id(l), d)");
  EXPECT_EQ(ranges_of(gather), "l 0:6, d 0:8");
  EXPECT_THAT(warnings_of(gather), ElementsAre(HasSubstr("depends on data")));
  EXPECT_THAT(program_of("float(50) e, int32(6) id", "y(l) = e(max(min(id(l), 49), 0))").warnings,
              IsEmpty());
}

TEST(Ranges, AreNotWidenedByGuards) {
  const auto filter = [](std::string_view clauses) {
    return program_of(
        "float(N) x, float(3) w",
        fmt::format("y(p) +=! (p+t >= 1 && p+t <= N) ? x(p+t-1)*w(t) : 0.0 where {}", clauses),
        {{"N", 8}});
  };
  const Program pinned = filter("p in 0:N, t in 0:3");
  EXPECT_EQ(ranges_of(pinned), "p 0:8, t 0:3");
  EXPECT_THAT(warnings_of(pinned), ElementsAre(HasSubstr("relies on its guard")));
  const Program narrowed = filter("p in 0:N");
  EXPECT_EQ(ranges_of(narrowed), "p 0:8, t 1:2");
  EXPECT_THAT(warnings_of(narrowed), ElementsAre(HasSubstr("guarded read narrows 't' to 1:2")));

  EXPECT_THAT(warnings_of(program_of("float(8) x", "y(p) +=! p+t < 8 ? x(p+t) : 0 where t in 0:3")),
              ElementsAre(HasSubstr("narrows 'p' to 0:6")));
  EXPECT_THAT(program_of("float(8) x", "y(p) = p % 2 == 0 ? x(p) : -x(p)").warnings, IsEmpty());
}

TEST(Guards, TheWarningSaysWhetherTheyKeepTheReadInside) {
  const auto warnings = [](std::string_view value) {
    return warnings_of(
        program_of("float(N) x",
                   fmt::format("y +=! {} where p in 0:N, t in 0:N, q = p + t - 1, v = x(q)", value),
                   {{"N", 1'000'000}}));
  };
  for (const char* value :
       {"q >= 0 && q < N ? v : 0", "q < 0 || !(q < N) ? 0 : v", "q < 0 ? 0 : q >= N ? 1 : v",
        "t <= p ? x(p - t) : 0", "p == 0 ? 0 : x(p - 1)", "N < 9 ? x(N) : 0",
        "q >= 0 && q % 2 == 0 && q / 2 < N / 2 ? x(q / 2 + N / 2) : 0",
        "x(p) > 0 && p > 0 ? x(p - 1) : 0"}) {
    EXPECT_THAT(warnings(value), ElementsAre(HasSubstr("keeps it in bounds"))) << value;
  }
  for (const char* value :
       {"q >= 0 && q <= N ? v : 0", "q >= 0 || q < N ? v : 0", "q >= 0 && q < N ? 0 : v",
        "(q >= 0 && q < N ? v : 0) + (q >= 0 ? v : 0)", "t <= p ? x(p - t - 1) : 0",
        "x(p) > 0 ? x(p - 1) : 0"}) {
    EXPECT_THAT(warnings(value), ElementsAre(HasSubstr("it is clamped"))) << value;
  }
  EXPECT_THAT(warnings("p < N - 2 ? x(p + 3) : 0"), ElementsAre(HasSubstr("at p = 999997,")));
}

TEST(Guards, AgreeWithEnumeration) {
  std::mt19937 random(1);
  const auto between = [&](int low, int high) {
    return low + static_cast<int>(random() % (high - low + 1));
  };
  int kept = 0;
  for (int round = 0; round < 600; ++round) {
    const int a = between(-2, 2);
    const int b = round % 2 == 0 ? a : between(-2, 2);
    const int low = between(-3, 3);
    const int high = between(2, 9);
    const int divisor = between(1, 2);
    bool leaves = false;
    for (int point = 0; point < 8 * 4; ++point) {
      const int tested = point / 4 + a * (point % 4);
      const int dividend = point / 4 + b * (point % 4) - 1;
      leaves =
          leaves || (tested > low && tested <= high && (dividend < 0 || dividend / divisor > 5));
    }
    const std::string body = fmt::format(
        "y +=! p + {0} * t > {1} && p + {0} * t <= {2} ? x((p + {3} * t - 1) / {4}) : 0"
        " where p in 0:8, t in 0:4",
        a, low, high, b, divisor);
    const Program program = program_of("float(6) x", body);
    if (program.warnings.empty() && !leaves) continue;
    EXPECT_THAT(warnings_of(program),
                ElementsAre(HasSubstr(leaves ? "it is clamped" : "keeps it in bounds")))
        << body;
    kept += leaves ? 0 : 1;
  }
  EXPECT_GT(kept, 100);
}

TEST(Ranges, ThatStartAboveZeroAreFilledBelow) {
  const Program shifted = program_of("float(7) x", "y(p) = x(p-2)");
  EXPECT_THAT(first_output(shifted).shape, ElementsAre(9));
  EXPECT_THAT(statements_of(shifted), ElementsAre("out0(i0) = (2 <= i0) ? in0(i0 - 2) : 0.0"));
  EXPECT_THAT(warnings_of(shifted), ElementsAre(HasSubstr("'p' starts at 2")));
  EXPECT_THAT(first_output(program_of("float(7) x", "y(p) = x(p) where p in 2:5")).shape,
              ElementsAre(5));

  const auto last = [](std::string_view body) {
    return statements_of(program_of("float(7) x", body)).back();
  };
  EXPECT_EQ(last("y(p) max=! x(t) where p in 2:5"), "out0(i0) max=! (2 <= i0) ? in0(i1) : -inf");
  EXPECT_EQ(last("y(p) *=! x(p) where p in 2:5"), "out0(i0) = (2 <= i0) ? in0(i0) : 1.0");
  EXPECT_EQ(last("y(p) +=! x(t) > 0 where p in 2:5"),
            "out0(i0) = (2 <= i0) ? bool(tmp0(i0)) : bool(0)");
  EXPECT_EQ(last("y(p) = x(p) y(p) = 5 where p in 2:7"), "out0(i0) = (2 <= i0) ? 5.0 : tmp0(i0)");
}

TEST(Ranges, OfAReductionBelongToItsStatement) {
  const Program program =
      program_of("float(2,3) a, float(2,5) b", "y(p) +=! a(p,t) y(p) += b(p,t)");
  EXPECT_EQ(program.statements[0].axes[1].end, 3);
  EXPECT_EQ(program.statements[1].axes[1].end, 5);
}

// The solver against enumeration, on subscripts that rise or fall with p.
TEST(Ranges, AgreeWithEnumeration) {
  std::mt19937 random(1);
  const auto between = [&](int low, int high) {
    return low + static_cast<int>(random() % (high - low + 1));
  };
  for (int round = 0; round < 400; ++round) {
    const int a = between(1, 3) * (round % 2 == 0 ? 1 : -1);
    const int b = between(-2, 2);
    const int c = between(-6, 12);
    const int divisor = between(1, 3);
    const int size = between(1, 12);
    std::vector<int> fitting;
    for (int p = -100; p < 100; ++p) {
      const auto fits = [&](int t) {
        return a * p + b * t + c >= 0 && (a * p + b * t + c) / divisor < size;
      };
      if (fits(0) && fits(1) && fits(2)) fitting.push_back(p);
    }
    const std::string body =
        fmt::format("y +=! x(({}*p + {}*t + {}) / {}) where t in 0:3", a, b, c, divisor);
    const PlainProblem problem = problem_of("float(N) x", body, {{"N", size}});
    if (fitting.empty()) {
      EXPECT_THAT(error_of(problem), HasSubstr("is empty")) << body;
    } else {
      EXPECT_EQ(ranges_of(analyze(problem)),
                fmt::format("p {}:{}, t 0:3", fitting.front(), fitting.back() + 1))
          << body;
    }
  }
}

TEST(IndexArithmetic, MustNotOverflowOrDivideByZero) {
  const auto error = [](std::string_view body) {
    return error_of("float(N) x", body, {{"N", 65536}});
  };
  EXPECT_THAT(error("y +=! x(p) / (N * N)"),
              AllOf(HasSubstr(":2:17:"), HasSubstr("4294967296, which overflows int32")));
  EXPECT_THAT(error("y(p) = x(p) + p * N"), HasSubstr("at p = 65535, which overflows int32"));
  EXPECT_THAT(error("y(p) = x(p) + p * p"), HasSubstr("overflows int32"));
  EXPECT_THAT(error("y(p) = 1 where p in 0:N*N"), HasSubstr("overflows int32"));
  EXPECT_THAT(error("y = int64(N) * N * N * N"), HasSubstr("overflows int64"));
  EXPECT_THAT(error("y(p) = int32(x(p)) % (N - N)"), HasSubstr("divides an integer by zero"));
  for (const char* body :
       {"y(p) = x(p) + int64(p) * N", "y(p) = x(p) / (float(N) * N)", "y(p) = int32(x(p)) * N * N",
        "y(p) = x(p) + uint32(p) * uint32(1103515245)", "y(p) = N < 9 ? x(p) / (N * N) : 0",
        "y(p) = x(p) + (p - p) * N"}) {
    EXPECT_THAT(warnings_of(program_of("float(N) x", body, {{"N", 65536}})), IsEmpty()) << body;
  }
  EXPECT_THAT(warnings_of(program_of("", "y(p) = p < 9 ? p * p : 0 where p in 0:65536")),
              ElementsAre(HasSubstr("overflows")));
  EXPECT_THAT(warnings_of(program_of("", "y(p) = 8 / p where p in 0:4")),
              ElementsAre(HasSubstr("may be zero")));
}

}  // namespace
}  // namespace tctune::lang
