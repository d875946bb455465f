#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>

#include "tests/tuner/reference/harness.h"
#include "tests/tuner/reference/interpreter.h"

namespace tctune::reference {
namespace {

// Writes a definition of two statements, the second of which reads the first.
class ProgramWriter {
 public:
  explicit ProgramWriter(int seed) : random_(seed) {}

  std::string definition() {
    std::string inputs = any_type() + "(P, K) a, ";
    inputs += any_type() + "(K, Q) b, ";
    inputs += integer_type() + "(P, Q) n";
    const std::string first = statement("t");
    leaves_.insert(leaves_.end(), 4, "t(p, q)");
    return fmt::format("def f({}) -> (y) {{\n{}\n{}\n}}", inputs, first, statement("y"));
  }

  lang::Sizes sizes() {
    return {{"P", 1 + random_() % 12}, {"Q", 1 + random_() % 20}, {"K", 2 + random_() % 70}};
  }

 private:
  std::string pick(const std::vector<std::string>& choices) {
    return choices[random_() % choices.size()];
  }

  std::string integer_type() {
    return pick({"int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"});
  }

  std::string any_type() {
    return random_() % 4 == 0 ? integer_type()
                              : pick({"float", "float", "float", "double", "half", "bfloat16"});
  }

  std::string statement(const std::string& name) {
    const std::string assignment = pick({"=", "=", "+=!", "+=!", "+=!", "*=!", "min=!", "max=!"});
    const std::string value =
        expand(name == "y" ? pick({"t(p, q) + $", "$ * t(p, q)", "max(t(p, q), $)"})
                           : pick({"$", "$", "exp(a(p, k)) * b(k, q)"}),
               3);
    return fmt::format("{}(p, q) {} {} where p in 0:P, q in 0:Q, {}", name, assignment, value,
                       assignment == "=" ? "k = q % K" : "k in 0:K");
  }

  // $ is any expression, I an integer, D a divisor, T a type and C a condition.
  std::string expand(const std::string& pattern, int depth) {
    std::string text;
    for (const char letter : pattern) {
      if (letter == '$') {
        text += depth == 0 || random_() % 5 == 0 ? pick(leaves_) : expand(pick(forms_), depth - 1);
      } else if (letter == 'I') {
        text += expand(integer_type() + "($)", depth);
      } else if (letter == 'D') {
        text += integer_type();
        text += expand(pick({"(a(p, k))", "(n(p, q))", "(b(k, q) * $)", "(7)"}), depth);
      } else if (letter == 'C') {
        text +=
            expand(pick({"$ < $", "$ == $", "$ >= $ && bool($)", "!($ <= $) || $ != 1"}), depth);
      } else {
        text += letter == 'T' ? any_type() : std::string(1, letter);
      }
    }
    return text;
  }

  std::mt19937 random_;
  std::vector<std::string> leaves_ = {"a(p, k)", "a(p, k)", "b(k, q)", "b(k, q)",
                                      "n(p, q)", "k",       "3",       "0.1"};
  std::vector<std::string> forms_ = {"($ + $)",     "($ - $)",
                                     "($ * $)",     "($ * $ + $)",
                                     "($ / $)",     "(-$)",
                                     "min($, $)",   "max($, $)",
                                     "T($)",        "T($)",
                                     "(I / D)",     "(I % D)",
                                     "(C ? $ : $)", "a(p, D + n(p, q))",
                                     "exp($)",      "floor($)",
                                     "sqrt($)",     "tanh($)",
                                     "sin($)",      "log($)",
                                     "fmod($, $)",  "pow($, 2)",
                                     "hypot($, $)"};
};

void check_random_program(int seed) {
  ProgramWriter writer(seed);
  const std::string source = writer.definition();
  SCOPED_TRACE(fmt::format("seed {}: {}", seed, source));
  const auto numerics = seed % 5 == 0 ? lang::Numerics::kFast : lang::Numerics::kStrict;
  Harness harness(source, writer.sizes(), numerics, seed % 2 == 0 ? kAlwaysSchedule : Options{});
  const lang::Program& program = harness.program();
  for (const Pass pass : kPasses) {
    harness.generate(pass, seed);
    harness.expect();
    std::vector<Bytes> tensors;
    for (int position = 0; position < std::ssize(program.tensors); ++position) {
      const auto values = harness.expected(position).values;
      tensors.emplace_back(values.begin(), values.end());
    }
    interpret(program, tensors);
    for (const lang::Statement& statement : program.statements) {
      const int position = statement.tensor;
      ASSERT_EQ(
          compare(program.tensors[position], harness.expected(position), tensors[position]).message,
          "");
    }
  }
}

TEST(RandomPrograms, AgreeWithAnInterpreter) {
  for (int seed = 0; seed < 20; ++seed) check_random_program(seed);
}

TEST(LongExpressions, AreBoundedWithoutCopyingTheirSharedParts) {
  std::string sum = "x(i)";
  for (int term = 0; term < 50; ++term) sum += " + x(i) * 0.1";
  Harness harness("def f(float(2) x) -> (y) { y(i) = " + sum + " }", {});
  harness.set("x", {3, 7});
  harness.expect();
  EXPECT_TRUE(harness.judge("y", {18, 42}).matches());
}

}  // namespace
}  // namespace tctune::reference
