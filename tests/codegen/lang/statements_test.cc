// Types, expressions, statements and names.
#include "codegen/lang/vocabulary.h"
#include "tests/codegen/lang/analysis.h"

namespace tctune::lang {
namespace {

using Pairs = std::initializer_list<std::pair<const char*, const char*>>;

// The checked form of an expression over a few scalars.
std::string checked(std::string_view value) {
  const Program program =
      program_of("float f, half h, int32 n, bool b", fmt::format("y = {}", value));
  return statements_of(program).back().substr(std::string_view("out0() = ").size());
}

TEST(Types, ArePromoted) {
  for (const auto& [left, right, result] :
       std::initializer_list<std::array<const char*, 3>>{{"uint8", "uint8", "uint8"},
                                                         {"int64", "float", "float32"},
                                                         {"uint64", "half", "float16"},
                                                         {"float32", "double", "float64"},
                                                         {"uint8", "uint32", "uint32"},
                                                         {"uint32", "int32", "int32"},
                                                         {"uint64", "int8", "int64"},
                                                         {"uint16", "int8", "int16"},
                                                         {"uint8", "int8", "int8"},
                                                         {"bool", "int8", "int8"},
                                                         {"bool", "uint16", "uint16"},
                                                         {"bool", "bool", "bool"},
                                                         {"float16", "bfloat16", "float32"},
                                                         {"bfloat16", "bfloat16", "bfloat16"},
                                                         {"bfloat16", "float64", "float64"},
                                                         {"byte", "int", "int32"}}) {
    for (const char* value : {"a * b", "b - a", "min(a, b)", "a < b ? a : b"}) {
      const Program program =
          program_of(fmt::format("{} a, {} b", left, right), fmt::format("y = {}", value));
      EXPECT_EQ(dtype_name(first_output(program).type), result)
          << left << " " << right << " " << value;
    }
  }
  EXPECT_EQ(first_output(program_of("uint8 a", "y = a + 1")).type, ScalarType::kInt32);
  EXPECT_EQ(first_output(program_of("uint8(3) a", "y +=! a(i)")).type, ScalarType::kUInt8);
}

TEST(Expressions, HaveExplicitConversions) {
  for (const auto& [value, expected] :
       Pairs{{"b ? 0 : f", "in3() ? 0.0 : in0()"},
             {"f > n", "float32(in2()) < in0()"},
             {"sqrt(n)", "sqrt(float32(in2()))"},
             {"pow(f, double(2))", "pow(float64(in0()), float64(2.0))"},
             {"exp(h)", "exp(float32(in1()))"},
             {"h", "in1()"},
             {"h * h + n", "float16((float32(in1()) * float32(in1())) + float32(in2()))"},
             {"half(h * h) * f", "float32(float16(float32(in1()) * float32(in1()))) * in0()"},
             {"half(1)", "float16(1)"},
             {"b * b", "bool(int32(in3()) * int32(in3()))"},
             {"b || b && !b", "in3() || (in3() && !in3())"},
             {"n == n < n", "int32(in2() == in2()) < in2()"},
             {"-n * n % n", "(-in2() * in2()) % in2()"}}) {
    EXPECT_EQ(checked(value), expected);
  }
}

TEST(Expressions, FoldIntegersButNotFloats) {
  for (const auto& [value, expected] :
       Pairs{{"-7 / 2", "-4"},
             {"-7 % 2", "1"},
             {"7 / -2", "-3"},
             {"-7 / -2", "4"},
             {"-7 % -2", "1"},
             {"1 / 9", "0"},
             {"2 + 3 * 4 - 5 - 1", "8"},
             {"min(3, max(1, 2))", "2"},
             {"1 > 2 ? 3 : 2 > 1 ? 4 : 5", "4"},
             {"uint8(200) + uint8(100)", "uint8(44)"},
             {"int8(200)", "int8(-56)"},
             {"uint64(-1) / uint64(2)", "uint64(9223372036854775807)"},
             {"uint64(-1) * uint64(-1)", "uint64(1)"},
             {"uint32(-1) < 0", "bool(1)"},
             {"bool(256)", "bool(1)"},
             {"int32(2.9)", "2"},
             {"uint8(1e9)", "uint8(255)"},
             {"int64(1e30)", "int64(9223372036854775807)"},
             {"float(16777217)", "16777216.0"},
             {"0.1 + 0.2", "0.1 + 0.2"},
             {"1 / 2.0", "1.0 / 2.0"}}) {
    EXPECT_EQ(checked(value), expected) << value;
  }
}

TEST(Expressions, ReadEverySpellingOfANumber) {
  for (const auto& [value, expected] : Pairs{{"7", "7"},
                                             {"7.", "7.0"},
                                             {".25", "0.25"},
                                             {"2e-4", "0.0002"},
                                             {"2E-4", "0.0002"},
                                             {"0x20", "32"},
                                             {"0x1e", "30"},
                                             {"0x1.8p1", "3.0"},
                                             {"010", "10"},
                                             {"1e-8", "1e-08"},
                                             {"1e-45", "1e-45"},
                                             {"2147483647", "2147483647"},
                                             {"3.4028235e38", "3.4028235e+38"}}) {
    EXPECT_EQ(checked(value), expected) << value;
  }
}

TEST(Expressions, CallEveryBuiltin) {
  EXPECT_EQ(builtin_names().size(), 64);
  for (const std::string& name : builtin_names()) {
    const std::string rest = repeated(", in0()", builtin_arity(name) - 1);
    EXPECT_EQ(checked(fmt::format("{}(f{})", name, repeated(", f", builtin_arity(name) - 1))),
              fmt::format("{}(in0(){})", name, rest));
  }
}

TEST(Expressions, ShareTheUsesOfABinding) {
  const Program program = program_of("float(3) a", "y(p) = d * d where d = a(p) - 1");
  EXPECT_EQ(program.statements[0].value->operands[0], program.statements[0].value->operands[1]);
}

TEST(Statements, ReduceWithEachOperator) {
  for (const auto& [spelling, combined] : Pairs{{"+=", "tmp0(i0) + tmp1(i0)"},
                                                {"*=", "tmp0(i0) * tmp1(i0)"},
                                                {"min=", "min(tmp0(i0), tmp1(i0))"},
                                                {"max=", "max(tmp0(i0), tmp1(i0))"}}) {
    const auto program = [](const std::string& body) {
      return program_of("float(2,3) a, float(2) b", body);
    };
    const std::string update = fmt::format("y(p) {} a(p,t)", spelling);
    const std::string reset = fmt::format("y(p) {}! a(p,t)", spelling);
    const std::string alone = fmt::format("out0(i0) {}! in0(i0, i1)", spelling);
    EXPECT_THAT(statements_of(program(reset)), ElementsAre(alone));
    EXPECT_THAT(program(reset).warnings, IsEmpty());
    EXPECT_THAT(statements_of(program(update)), ElementsAre(alone));
    EXPECT_THAT(warnings_of(program(update)), ElementsAre(HasSubstr("has not been written yet")));
    EXPECT_THAT(statements_of(program("y(p) = b(p) " + reset)), ElementsAre(alone));
    EXPECT_THAT(warnings_of(program("y(p) = b(p) " + reset)), ElementsAre(HasSubstr("resets 'y'")));
    EXPECT_THAT(statements_of(program("y(p) = b(p) " + update)),
                ElementsAre("tmp0(i0) = in1(i0)", fmt::format("tmp1(i0) {}! in0(i0, i1)", spelling),
                            fmt::format("out0(i0) = {}", combined)));
  }
}

TEST(Statements, HaveAStartValueForEachType) {
  for (const auto& [body, start] : Pairs{{"+=! int8", "int8(0)"},
                                         {"*=! int8", "int8(1)"},
                                         {"min=! int8", "int8(127)"},
                                         {"max=! int8", "int8(-128)"},
                                         {"min=! uint64", "uint64(18446744073709551615)"},
                                         {"max=! int64", "int64(-9223372036854775808)"},
                                         {"min=! float", "inf"},
                                         {"max=! double", "float64(-inf)"}}) {
    EXPECT_THAT(statements_of(program_of("", fmt::format("y(p) {}(p) where p in 1:3", body))),
                ElementsAre(::testing::EndsWith(fmt::format(" : {}", start))));
  }
}

TEST(Statements, BecomeSingleAssignments) {
  const auto statements = [](std::string_view body) {
    return statements_of(program_of("float(3) x, half(3) h", body));
  };
  EXPECT_THAT(statements("y(p) +=! x(p)"), ElementsAre("out0(i0) = in0(i0)"));
  EXPECT_THAT(statements("y() +=! h(p)"),
              ElementsAre("tmp0() +=! float32(in1(i0))", "out0() = float16(tmp0())"));
  EXPECT_THAT(
      statements("y(p) = h(p) y(q) += h(q) * h(q)"),
      ElementsAre("tmp0(i0) = in1(i0)",
                  "out0(i0) = float16(float32(tmp0(i0)) + (float32(in1(i0)) * float32(in1(i0))))"));
  EXPECT_THAT(statements("y +=! x(p) > 0"),
              ElementsAre("tmp0() max=! int32(0.0 < in0(i0))", "out0() = bool(tmp0())"));
  EXPECT_THAT(
      statements("y(p) = x(p) s +=! y(p) y(q) = y(q) / s"),
      ElementsAre("tmp0(i0) = in0(i0)", "tmp1() +=! tmp0(i0)", "out0(i0) = tmp0(i0) / tmp1()"));
  EXPECT_THAT(statements("t(p) = x(p) y(p) = t(p) y(p) = h(p)"),
              ElementsAre("out0(i0) = float32(in1(i0))"));
}

TEST(Statements, WarnAboutSurprises) {
  for (const auto& [body, warning] :
       Pairs{{"y(p) = 1 where p in 0:3 y(p) = x(p)", "narrows float32 to int32"},
             {"y(p) = x(p) y(p) = x(p+1)", "shrinks 'y' from the shape (3) to (2)"},
             {"y +=! x(p) > 0", "a sum of bools"},
             {"y(p) = (x(p) > 0) + (x(p) > 1)", "a sum of bools"},
             {"t(p) = x(p) y(p) = x(p)", "'t' is neither read nor listed"}}) {
    EXPECT_THAT(warnings_of(program_of("float(3) x", body)), ElementsAre(HasSubstr(warning)));
  }
  EXPECT_THAT(first_output(program_of("float(3) x", "y(p) = x(p) y(p) = x(p+1)")).shape,
              ElementsAre(2));
}

TEST(Statements, ThatBreakARuleAreRefusedWithAMend) {
  for (const auto& [body, message] :
       Pairs{{"y(p) = a(p,t)",
              "'t' is not on the left side, which makes it a reduction index, but '=' does not "
              "reduce; use '+=!'"},
             {"y(p) = x(p) where t in 0:3", "'=' does not reduce"},
             {"y(p) = x(p) / Widht", "did you mean 'Width'?"},
             {"y(p) +=! x(p) / width", "did you mean 'Width'?"},
             {"y(p) = x(p) where p in 0:Wdth", "did you mean 'Width'?"},
             {"y(p) = true", "write bool(1)"},
             {"y(p) = y(p) + x(p)", "'y' is read before any statement has written it"},
             {"y(p) = x(p) * s s +=! x(p)", "'s' is read before"},
             {"y(p) = x(p) y(p) = y(p-1)", "only at the left side's own indices"},
             {"y(p,q) = a(p,q) y(p,q) = y(q,p)", "only at the left side's own indices"},
             {"y(p) = x(p) y(p,q) = a(p,q)", "has rank 1, but is written here with rank 2"},
             {"y(p) = x(p+1) y(p) = x(p)", "cannot widen 'y'"},
             {"y(p) = x(p+1) y(p) += x(p) where p in 0:3", "cannot widen 'y'"},
             {"y(p) = x(p) s +=! y(p) y(p) = x(p+1) * s", "another tensor has already read it"},
             {"x(p) = 1 y(p) = x(p)", "inputs are read-only"},
             {"Width = 1", "is a size and cannot be written"},
             {"Y(p) = x(p)", "the output 'y' is never written; did you mean 'Y'?"},
             {"y(p,p) = x(p)", "appears twice"},
             {"y(p+1) = x(p)", "plain index names"},
             {"y(0) = x(0)", "plain index names"},
             {"y(x(p)) = 1", "no scatter"},
             {"y(Width) = 1", "'Width' is a size, but an index is needed"},
             {"y = x", "needs 1 subscript, not 0"},
             {"y(p) = a(p)", "needs 2 subscripts, not 1"},
             {"y(p) = x(x(p))", "must be an integer"},
             {"y(p) = x(p) % 2", "fmod"},
             {"y(p) = x(p) ? 1 : 0", "must be bool"},
             {"y(p) = p && x(p) > 0", "must be bool"},
             {"y(p) += !x(p)", "must be bool"},
             {"y(p) = abs(x(p))", "write fabs(x)"},
             {"y(p) = sqtr(x(p))", "did you mean 'sqrt'?"},
             {"y(p) = helper(x(p))", "one definition cannot call another"},
             {"y(p) = pow(x(p))", "takes 2 arguments, not 1"},
             {"y = max(x(p))", "write the statement with 'max=!'"},
             {"y = a.2", "has no dimension 2"},
             {"y = Width.0", "is not a tensor"},
             {"y(p) = v where w = v, v = x(p)", "must come before the clauses that use it"},
             {"y(p) = x(p) <=> copy(z(p))", "'z' is neither a tensor nor a builtin"},
             {"y(p) = x(p) <=> copy(x(p) % 2)", "fmod"},
             {"exp(p) = exp(x(p)) y = 1", "hides the builtin"}}) {
    EXPECT_THAT(error_of("float(Width) x, float(3,3) a", body, {{"Width", 3}}), HasSubstr(message))
        << body;
  }
}

TEST(Names, MayBeAnyIdentifier) {
  for (const char* name : {"y0", "exp", "info", "Nano", "inf", "class", "threadIdx", "int", "half",
                           "_", "and", "minimum"}) {
    for (const char* source : {"def f(float(N) {0}) -> (y) {{ y(p) = {0}(p) }}",
                               "def f(float(N) x) -> ({0}) {{ {0}(p) = x(p) }}",
                               "def {0}(float(N) x) -> (y) {{ y({0}) = x({0}) }}"}) {
      EXPECT_EQ(analyze(fmt::format(fmt::runtime(source), name), {{"N", 3}}).key,
                program_of("float(N) x", "y(p) = x(p)", {{"N", 3}}).key)
          << name;
    }
  }
}

TEST(Signatures, WithTypedOutputsConvertAndCheck) {
  const auto problem = [](std::string_view output) {
    return PlainProblem{
        .source = fmt::format("def f(float(N, K) x) -> {} {{ y(p) +=! x(p, k) }}", output),
        .sizes = {{"N", 3}, {"K", 4}}};
  };
  EXPECT_THAT(statements_of(analyze(problem("(double(N) y)"))),
              ElementsAre("tmp0(i0) +=! in0(i0, i1)", "out0(i0) = float64(tmp0(i0))"));
  for (const char* output : {"y", "(float32(3) y)", "(float(Other) y)"})
    EXPECT_EQ(error_of(problem(output)), "accepted");
  for (const auto& [output, message] :
       Pairs{{"(float(K) y)", "declared as 4, but its statements give it the shape (3)"},
             {"(float(N, K) y)", "has rank 2"},
             {"(int32(N) y)", "convert it with int32(...)"},
             {"(y, y)", "also names an earlier tensor"},
             {"(x)", "also names an earlier tensor"},
             {"(N)", "also names a size"},
             {"()", "has no outputs"}}) {
    EXPECT_THAT(error_of(problem(output)), HasSubstr(message));
  }
}

TEST(Signatures, RefuseMalformedInputs) {
  for (const auto& [inputs, message] : Pairs{{"x", "needs a type"},
                                             {"real(3) x", "expected a type"},
                                             {"float(N+1) x", "one name or one number"},
                                             {"float(0:N) x", "one name or one number"},
                                             {"float(0) x", "at least 1"},
                                             {"float(2.0) x", "positive integer"},
                                             {"float(3) min", "reserved word"}}) {
    EXPECT_THAT(error_of(inputs, "y = 1"), HasSubstr(message));
  }
}

}  // namespace
}  // namespace tctune::lang
