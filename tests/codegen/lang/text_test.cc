// Encodings, templates, syntax errors and limits.
#include "codegen/lang/limits.h"
#include "tests/codegen/lang/analysis.h"

namespace tctune::lang {
namespace {

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

std::string whole_error(const PlainProblem& problem) {
  try {
    analyze(problem);
  } catch (const SourceError& error) {
    return fmt::format("{},{} {}", error.line(), error.column(), error.what());
  }
  return "accepted";
}

TEST(Files, AreReadAsPeopleSaveThem) {
  const std::string key = program_of("float(3) x", "y(p) = x(p) * 2 - 1e-3").key;
  const std::u16string wide =
      u"\uFEFFdef f(float(3) x) -> (y) { # \U0001F600\r\n y(p) = x(p) * 2 - 1e-3 }";
  const std::string twins =
      "def\u00A0f\uFF08float(3) x) \u2192 (y) {"
      " y(p)\u200B = x(p) \u00D7 2 \u2212 1e\u22123 } # \u6C42\u548C";
  for (const std::string& source : std::initializer_list<std::string>{
           "\uFEFFdef f(float(3) x) -> (y) {\r\n\ty(p) = x(p) * 2 - 1e-3\r\n}",
           "def f(float(3) x) -> (y) { # old line ends\r y(p) = x(p) * 2 - 1e-3\r} # no newline",
           "# caf\xE9\ndef f(float(3) x) -> (y) { y(p) = x(p) \xD7 2 - 1e-3 }", twins,
           utf16(wide, false), utf16(wide, true)}) {
    EXPECT_EQ(analyze(source, {}).key, key);
    EXPECT_EQ(analyze(decode_source(source), {}).key, key);
  }
}

TEST(Files, DecodeToValidUtf8) {
  for (const auto& [bytes, text] : std::initializer_list<std::pair<std::string, std::string>>{
           {"caf\xE9 \u00E9", "caf\u00E9 \u00E9"},
           {"\xED\xA0\x80", "\u00ED\u00A0\u0080"},  // a surrogate
           {"\xE0\x80\x80", "\u00E0\u0080\u0080"},  // overlong
           {"\xE2\x88", "\u00E2\u0088"},            // cut short
           {utf16(u"\uFEFF\U0001F600\u20AC", true), "\U0001F600\u20AC"},
           {utf16(u"\uFEFF\xD800z", false) + "x", "\uFFFDz\uFFFD"},
           {"", ""}}) {
    EXPECT_EQ(decode_source(bytes), text);
    EXPECT_EQ(decode_source(text), text);
  }
}

TEST(Errors, ShowThePlace) {
  EXPECT_EQ(whole_error(
                {.source = "def f() -> (y) {\r\n\ty = 2 \u00D7 \u03C0\r\n}", .filename = "pi.tc"}),
            "2,10 pi.tc:2:10: error: unexpected character '\u03C0' (U+03C0); only comments may go "
            "beyond ASCII\n"
            " y = 2 \u00D7 \u03C0\n"
            "         ^");
  EXPECT_THAT(whole_error({.source = "def f() -> (y) {\n  y = 1\n\n"}),
              StartsWith("2,8 <source>:2:8: error: expected a statement or '}'"));
  const std::string long_line =
      whole_error(problem_of("", "y = " + repeated("1 + ", 500) + "@" + repeated(" + 1", 500)));
  EXPECT_THAT(long_line, StartsWith("2,2005 "));
  EXPECT_LT(long_line.size(), 500);
  EXPECT_EQ(program_of("", "\n\ny = 1").statements[0].line, 4);
}

TEST(Errors, InSyntaxSuggestAMend) {
  for (const auto& [body, message] : std::initializer_list<std::pair<const char*, const char*>>{
           {"y = 1.0f", "takes no suffix"},
           {"y = 2x", "cannot start with a digit"},
           {"y = 2147483648", "does not fit in int32"},
           {"y = 1e39", "outside the range of float32"},
           {"y = 1e-60", "outside the range of float32"},
           {"y = 1e999", "outside the range of float32"},
           {"y = 1;", "need no separator"},
           {"y = 1 // one", "starts with '#'"},
           {"y = 2 ^ 3", "pow(x, y)"},
           {"y = 2 ** 3", "pow(x, y)"},
           {"y = 1 & 2", "no bitwise"},
           {"y = +1", "expected an expression"},
           {"y -= 1", "negated value"},
           {"y /= 1", "reciprocal"},
           {"y[p] = 1", "parentheses"},
           {"y +=! k where k in 0..2", "with a colon"},
           {"y +=! k where k = [0, 2[", "'k in 0:2'"},
           {"y = 1 < 2 and 2 < 3", "'&&'"},
           {"y = (1 < 2 or 2 < 3)", "'||'"},
           {"y = 1 < 2 =< 3", "expected a statement"},
           {"y max = 1", "no space"},
           {"y = (1", "expected ')'"},
           {"y = float", "reserved word"},
           {"y = <gain>", "placeholder '<gain>'"},
           {"y = ${gain}", "placeholder '${gain}'"}}) {
    EXPECT_THAT(error_of("", body), HasSubstr(message)) << body;
  }
  EXPECT_THAT(error_of({.source = "# nothing\n"}), HasSubstr("expected a definition"));
  EXPECT_THAT(error_of({.source = utf16(u"def", false)}), HasSubstr("save the file as UTF-8"));
}

TEST(Definitions, AreChosenByName) {
  const std::string two = "def one() -> (y) { y = 1 }\ndef two() -> (y) { y = 2 }\n";
  EXPECT_THAT(statements_of(analyze(PlainProblem{.source = two, .definition = "two"})),
              ElementsAre("out0() = 2"));
  EXPECT_THAT(error_of({.source = two}), HasSubstr("choose one of 'one' and 'two'"));
  EXPECT_THAT(error_of({.source = two, .definition = "six"}),
              HasSubstr("no definition named 'six'; it holds 'one' and 'two'"));
  EXPECT_THAT(error_of({.source = two + two, .definition = "two"}),
              HasSubstr(":3:5: error: 'one' is already defined on line 1"));
}

TEST(Templates, AreExpandedWhenGiven) {
  PlainProblem thin{.source = "def thin(float(N) x) -> (y) {{ y(p) = {gain} * x({sh} * p) }}",
                    .sizes = {{"N", 9}}};
  EXPECT_THAT(error_of(thin), HasSubstr("template constants 'gain' and 'sh'"));
  thin.constants = {{"gain", "0.5"}, {"unused", "?"}};
  EXPECT_THAT(error_of(thin), HasSubstr("'sh' has no value"));
  thin.constants["sh"] = "2";
  EXPECT_THAT(first_output(analyze(thin)).shape, ElementsAre(5));
  // An error in a value points at its placeholder.
  thin.constants["sh"] = "1 + 1 + 1 + @";
  EXPECT_THAT(whole_error(thin), AllOf(StartsWith("1,50 "), HasSubstr(thin.source)));

  EXPECT_EQ(error_of({.source = "def f() -> (y) { y = {one} }", .constants = {{"one", "1"}}}),
            "accepted");
  EXPECT_THAT(
      error_of({.source = "def f() -> (y) {{ y = {one:3d} }}", .constants = {{"one", "1"}}}),
      HasSubstr("takes no format"));
  EXPECT_THAT(error_of({.source = "def f() -> (y) {{ y = 1 }}"}),
              HasSubstr("braces are doubled only"));
}

std::string numbered(std::string_view pattern, int count) {
  std::string text;
  for (int number = 1; number <= count; ++number)
    text += fmt::format(fmt::runtime(pattern), number, number - 1);
  return text;
}

TEST(Limits, LeaveRoomForLargeModels) {
  const Program model =
      program_of("float(8) t0" + numbered(", float(8, 8) w{0}", 3000),
                 numbered("t{0}(i) +=! t{1}(k) * w{0}(i, k)  t{0}(i) = fmax(t{0}(i), 0)\n", 3000) +
                     "y(i) = t3000(i)");
  EXPECT_EQ(model.statements.size(), 6001);
  EXPECT_EQ(costs_of(model).flops, 3000 * (128 + 8));
  EXPECT_EQ(error_of("float x", "y = x" + repeated(" + x", kMaxDepth - 1)), "accepted");
  EXPECT_EQ(error_of("float x",
                     "y = " + repeated("sin(", kMaxNesting) + "x" + repeated(")", kMaxNesting)),
            "accepted");
}

TEST(Limits, AreNamedWhenPassed) {
  const std::string doubling = " where v0 = x" + numbered(", v{0} = v{1} + v{1}", 12);
  for (const auto& [body, message] : std::initializer_list<std::pair<std::string, const char*>>{
           {"y = 1 #" + std::string(kMaxSourceBytes, ' '), "the limit is 4 MiB"},
           {std::string(kMaxNameLength + 1, 'y') + " = 1", "name is longer than the limit of 1024"},
           {"y = " + std::string(kMaxTokens, '('), "limit of 1000000 tokens"},
           {"y = " + std::string(100'000, '('), "nesting is deeper than the limit of 256"},
           {"y = " + std::string(100'000, '-') + "x", "nesting is deeper"},
           {"y = " + repeated("x > 0 ? x : ", 10'000) + "x", "nesting is deeper"},
           {"y = x" + repeated(" + x", 100'000), "deeper than the limit of 1000"},
           {"y = v5000 where v0 = x" + numbered(", v{0} = v{1} + 1", 5000),
            "deeper than the limit of 1000"},
           {"y = v99 where v0 = x" + numbered(", v{0} = v{1} * v{1}", 99),
            "larger than the limit of 20000"},
           {repeated("y = v12" + doubling + "\n", 200), "larger than the limit of 1000000"},
           {repeated("y = x\n", kMaxStatements + 1), "too many statements"},
           {"y(i0" + numbered(", i{0}", kMaxRank) + ") = x", "rank; the limit is 16"},
           {"y +=! x" + numbered(" + i{0}", kMaxIndices + 1), "too many indices"},
           {"y(p, q) = x where p in 0:1000000, q in 0:1000000", "'y' is too large"},
           {"y +=! x * p * q * r where n = 2000000000, p in 0:n, q in 0:n, r in 0:n",
            "statement is too large"}}) {
    EXPECT_THAT(error_of("float x", body), HasSubstr(message));
  }
  EXPECT_THAT(error_of("float(1" + repeated(", 1", kMaxRank) + ") x", "y = 1"),
              HasSubstr("rank; the limit is 16"));
  EXPECT_THAT(error_of("float x0" + numbered(", float x{0}", kMaxParameters), "y = 1"),
              HasSubstr("too many inputs"));
  EXPECT_THAT(
      error_of({.source = repeated("{a}", 1000), .constants = {{"a", std::string(1 << 20, ' ')}}}),
      HasSubstr("past the limit of 4 MiB"));
  EXPECT_THAT(error_of("float(2) x", repeated("y(p) = x(p/3 - p/3) where p in 0:1000000\n", 2000)),
              HasSubstr("limit on work"));
  EXPECT_EQ(program_of("float x", repeated("y +=! x\n", 500)).warnings.size(), kMaxWarnings + 1);
}

}  // namespace
}  // namespace tctune::lang
