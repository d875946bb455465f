// Whole programs: the promises of program.h, keys, signatures and costs.
#include <set>

#include "codegen/lang/parser.h"
#include "codegen/lang/resolver.h"
#include "tctune/v1/problem.pb.h"
#include "tests/codegen/lang/analysis.h"
#include "tests/support/random_program.h"
#include "tests/support/workloads.h"

namespace tctune::lang {
namespace {

bool is_well_typed(const Node& node, const Program& program, const Statement& statement) {
  const auto all_are = [&](ScalarType type, size_t first = 0) {
    return std::all_of(node.operands.begin() + first, node.operands.end(),
                       [&](const Expression& operand) { return operand->type == type; });
  };
  const bool is_bool = node.type == ScalarType::kBool;
  switch (node.operation) {
    case Operation::kRead:
      return node.type == program.tensors[node.integer].type &&
             node.operands.size() == program.tensors[node.integer].shape.size() &&
             std::ranges::none_of(
                 node.operands, [](const Expression& operand) { return is_float(operand->type); });
    case Operation::kCast:
      return !all_are(node.type);
    default:
      if (is_half_precision(node.type)) return false;
  }
  switch (node.operation) {
    case Operation::kConstant:
      return node.operands.empty();
    case Operation::kIndex:
      return node.type == ScalarType::kInt32 && node.integer < std::ssize(statement.axes);
    case Operation::kSelect:
      return node.operands[0]->type == ScalarType::kBool && all_are(node.type, 1);
    case Operation::kCall:
      return is_float(node.type) && all_are(node.type);
    default:
      if (node.operation <= Operation::kMaximum) return !is_bool && all_are(node.type);
      if (node.operation >= Operation::kNot) return is_bool && all_are(node.type);
      return is_bool && all_are(node.operands[0]->type) &&
             !is_half_precision(node.operands[0]->type);
  }
}

template <typename Visit>
void walk(const Node& node, const Visit& visit) {
  visit(node);
  for (const Expression& operand : node.operands) walk(*operand, visit);
}

void expect_promises_kept(const Program& program) {
  EXPECT_TRUE(std::ranges::is_sorted(program.tensors, {}, &Tensor::role));
  std::set<int64_t> written;
  std::set<int64_t> read;
  for (const Statement& statement : program.statements) {
    const Tensor& tensor = program.tensors[statement.tensor];
    size_t axes_seen = tensor.shape.size();
    walk(*statement.value, [&](const Node& node) {
      EXPECT_TRUE(is_well_typed(node, program, statement));
      if (node.operation == Operation::kIndex && node.integer == static_cast<int64_t>(axes_seen))
        ++axes_seen;
      if (node.operation == Operation::kIndex) {
        EXPECT_LT(node.integer, axes_seen);
      }
      if (node.operation != Operation::kRead) return;
      EXPECT_TRUE(program.tensors[node.integer].role == Role::kInput ||
                  written.contains(node.integer));
      read.insert(node.integer);
    });
    EXPECT_TRUE(written.insert(statement.tensor).second);
    EXPECT_EQ(statement.value->type, tensor.type);
    EXPECT_EQ(axes_seen, statement.axes.size());
    const bool reduces = statement.reduction != Reduction::kNone;
    EXPECT_EQ(reduces, axes_seen > tensor.shape.size());
    EXPECT_FALSE(reduces && (is_half_precision(tensor.type) || tensor.type == ScalarType::kBool));
    for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      EXPECT_EQ(statement.axes[axis].begin, 0);
      EXPECT_EQ(statement.axes[axis].end, tensor.shape[axis]);
    }
  }
  for (int64_t position = 0; position < std::ssize(program.tensors); ++position) {
    const Role role = program.tensors[position].role;
    EXPECT_EQ(written.contains(position), role != Role::kInput);
    EXPECT_TRUE(role != Role::kTemporary || read.contains(position));
  }
}

void expect_canonical_form_agrees(const Program& program) {
  Sizes sizes;
  for (const Size& size : program.sizes) sizes[fmt::format("S{}", sizes.size())] = size.value;
  const Program again = analyze(program.canonical_source, sizes);
  EXPECT_EQ(again.canonical_source, program.canonical_source);
  EXPECT_EQ(again.key, program.key);
  EXPECT_EQ(to_string(again), to_string(program));
}

TEST(Workloads, HaveTheListedOutputsAtEverySize) {
  ASSERT_EQ(testing::workloads().size(), 28);
  for (const testing::Workload& workload : testing::workloads()) {
    SCOPED_TRACE(workload.name);
    std::vector<testing::WorkloadCase> cases = workload.bench;
    cases.push_back(workload.check);
    for (const testing::WorkloadCase& expected : cases) {
      const Program program = analyze(workload.source, expected.sizes);
      EXPECT_EQ(std::ranges::count(program.tensors, Role::kOutput, &Tensor::role),
                expected.outputs.size());
      for (const Tensor& tensor : program.tensors) {
        if (tensor.role != Role::kOutput) continue;
        EXPECT_EQ(tensor.shape, expected.outputs.at(tensor.name).shape);
        EXPECT_EQ(dtype_name(tensor.type), expected.outputs.at(tensor.name).dtype);
      }
      expect_promises_kept(program);
      expect_canonical_form_agrees(program);
    }
  }
}

TEST(RandomPrograms, AreValidAndCoverTheLanguage) {
  std::set<Operation> operations;
  std::set<ScalarType> types;
  std::set<Reduction> reductions;
  for (uint64_t seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    const testing::RandomProgram random = testing::random_program(seed);
    SCOPED_TRACE(random.source);
    const Program program = analyze(random.source, random.sizes);
    expect_promises_kept(program);
    expect_canonical_form_agrees(program);
    EXPECT_LT(costs_of(program).flops, 2'000'000);
    EXPECT_THAT(warnings_of(program), ::testing::Each(Not(HasSubstr("shrinks"))));
    for (const Statement& statement : program.statements) {
      types.insert(statement.value->type);
      reductions.insert(statement.reduction);
      walk(*statement.value, [&](const Node& node) { operations.insert(node.operation); });
    }
  }
  EXPECT_EQ(operations.size(), static_cast<size_t>(Operation::kCall) + 1);
  EXPECT_EQ(types.size(), static_cast<size_t>(ScalarType::kFloat64) + 1);
  EXPECT_EQ(reductions.size(), 5);
  EXPECT_EQ(testing::random_program(7).source, testing::random_program(7).source);
}

TEST(RandomPrograms, WithATypoAreRefusedOrStillSound) {
  int refused = 0;
  for (uint64_t seed = 0; seed < 2000 && !HasFailure(); ++seed) {
    testing::RandomProgram random = testing::random_program(seed);
    const size_t size = random.source.size();
    random.source[seed * 7919 % size] = random.source[seed * 104'729 / 7 % size];
    SCOPED_TRACE(random.source);
    std::optional<Program> program;
    refused +=
        refusal_of([&] { program = analyze(random.source, random.sizes); }) != "accepted" ? 1 : 0;
    if (!program) continue;
    expect_promises_kept(*program);
    expect_canonical_form_agrees(*program);
  }
  EXPECT_GT(refused, 1000);
}

constexpr std::string_view kScaled =
    "def f(float(M, K) a, float(K) v, float gain) -> (y) {\n"
    "  t(m) +=! a(m, k) * v(k) + 16\n"
    "  y(m) = d * 0.5 - gain where d = t(m) + 1\n"
    "}";

TEST(Key, IsBlindToEverythingButMeaning) {
  const Program original = analyze(kScaled, {{"M", 3}, {"K", 5}});
  const Program disguised = analyze(PlainProblem{
      .source = "def other(half(Z) z) -> (w) {{ w(i) = z(i) }}\n"
                "def g ( float32({dims}) exp,float(A)class , float() in0 )->tmp0{{ # note\r\n"
                "out0(r)+=!((exp(r,j0))*class(j0))+0x10 <=> gemv(exp(r, other))\n"
                "tmp0(q)=(e*{half})-in0() where e=(out0(q)+01)}}",
      .sizes = {{"B", 3}, {"A", 5}},
      .definition = "g",
      .constants = {{"dims", "B, A"}, {"half", "5E-1"}}});
  EXPECT_EQ(disguised.key, original.key);
  EXPECT_EQ(to_string(disguised), to_string(original));
  EXPECT_EQ(disguised.name, "g");
  EXPECT_EQ(disguised.tensors[0].name, "exp");
  EXPECT_EQ(original.canonical_source,
            "def program(float32(S0, S1) in0, float32(S1) in1, float32 in2) -> (out0) {\n"
            "  tmp0(i0) +=! in0(i0, i1) * in1(i1) + 16\n"
            "  out0(i0) = v0 * 0.5 - in2 where v0 = tmp0(i0) + 1\n"
            "}\n");
}

TEST(Key, FollowsSizesAndNumerics) {
  const Program original = analyze(kScaled, {{"M", 3}, {"K", 5}});
  const Program resized = analyze(kScaled, {{"M", 5}, {"K", 3}});
  EXPECT_EQ(resized.program_key, original.program_key);
  EXPECT_NE(resized.key, original.key);

  v1::Problem problem;
  problem.set_source(std::string(kScaled));
  problem.mutable_sizes()->insert({{"M", 3}, {"K", 5}});
  EXPECT_EQ(analyze(problem).key, original.key);
  problem.set_numerics(v1::NUMERICS_STRICT);
  EXPECT_EQ(analyze(problem).key, original.key);
  problem.set_numerics(v1::NUMERICS_TF32);
  EXPECT_NE(analyze(problem).key, original.key);
  EXPECT_EQ(analyze(problem).numerics, Numerics::kTf32);
  problem.set_numerics(static_cast<v1::Numerics>(9));
  EXPECT_THROW(analyze(problem), InputError);
}

TEST(Key, TellsDifferentProgramsApart) {
  std::set<std::string> keys;
  for (const char* value : {"a - b - c",
                            "a - (b - c)",
                            "-(a - b) - c",
                            "-a - b - c",
                            "a + 1",
                            "a + 1.0",
                            "a + 1.0000001",
                            "a + 1e-8",
                            "a + 1e20",
                            "a * (b + c)",
                            "a * b + c",
                            "a < b == (b < c)",
                            "a < b == b < c",
                            "a < b ? a : b < c ? b : c",
                            "(a < b ? a : b) < c ? b : c",
                            "(a < b ? a < c : b < c) ? b : c",
                            "a < b ? a < c : (b < c ? b : c)",
                            "(a < b ? a : b) + c",
                            "a < b ? a : b + c",
                            "a - -b",
                            "!(a < b) && a < c",
                            "!(a < b && a < c)"}) {
    const Program program = program_of("float a, float b, float c", fmt::format("y = {}", value));
    EXPECT_TRUE(keys.insert(program.key).second) << value;
    expect_canonical_form_agrees(program);
  }
}

TEST(Syntax, PrintsBackUnderTheUsersNames) {
  const std::string text =
      "def pool(float32(N) x) -> (float64(P) y) {\n"
      "  y(p) max=! v * x.0 where t in 0:3, v = x(2 * p + t), exists x(p)\n"
      "}\n";
  Source source("", text, {});
  syntax::Definition definition = parse_definition(source, "");
  resolve(source, definition);
  EXPECT_EQ(syntax::to_source(definition), text);
  expect_canonical_form_agrees(analyze(text, {{"N", 9}}));
}

TEST(Sizes, MustBeGivenKnownAndInRange) {
  const auto error = [](Sizes sizes) {
    return error_of("float(Rows, K) a", "y(i) +=! a(i, k)", std::move(sizes));
  };
  EXPECT_THAT(error({}), HasSubstr("missing a value for the sizes 'Rows' and 'K'"));
  EXPECT_THAT(error({{"Row", 2}, {"K", 2}}),
              AllOf(HasSubstr("unknown size 'Row'"), HasSubstr("mean 'Rows'")));
  EXPECT_THAT(error({{"Rows", 2}, {"K", 0}}), HasSubstr("'K' is 0"));
  EXPECT_THAT(error({{"Rows", 2}, {"K", -4}}), HasSubstr("'K' is -4"));
  EXPECT_THAT(error({{"Rows", 2}, {"K", int64_t{1} << 31}}), HasSubstr("'K' is 2147483648"));
  EXPECT_THAT(error({{"Rows", INT32_MAX}, {"K", INT32_MAX}}), HasSubstr("'a' is too large"));
  EXPECT_EQ(error({{"Rows", INT32_MAX}, {"K", 4}}), "accepted");
}

TEST(Signature, GivesSizesFromArguments) {
  const Signature signature =
      signature_of(problem_of("float(N, 3) a, int8(K, N) b, half s", "y = s"));
  EXPECT_THAT(signature.sizes, ElementsAre("N", "K"));
  EXPECT_THAT(signature.outputs, ElementsAre("y"));
  const Argument a{"a", ScalarType::kFloat32, {4, 3}};
  const Argument b{"b", ScalarType::kInt8, {6, 4}};
  const Argument s{"s", ScalarType::kFloat16, {}};
  EXPECT_EQ(infer_sizes(signature, std::vector{s, b, a}, {{"N", 4}}), (Sizes{{"N", 4}, {"K", 6}}));

  const auto error = [&](const std::vector<Argument>& arguments, const Sizes& stated = {}) {
    return refusal_of([&] { infer_sizes(signature, arguments, stated); });
  };
  EXPECT_THAT(error({a, s}), HasSubstr("missing the input 'b'"));
  EXPECT_THAT(error({a, b, s, {"z"}}), HasSubstr("no input named 'z'"));
  EXPECT_THAT(error({a, b, s, a}), HasSubstr("'a' is given twice"));
  EXPECT_THAT(error({a, b, {"s", ScalarType::kFloat64}}),
              HasSubstr("'s' has the type float64, but is declared as float16"));
  EXPECT_THAT(error({a, b, {"s", s.type, {1}}}),
              AllOf(HasSubstr("'s'"), HasSubstr("rank is 1, not 0")));
  EXPECT_THAT(error({{"a", a.type, {4, 2}}, b, s}),
              AllOf(HasSubstr("'a'"), HasSubstr("must be 3")));
  EXPECT_THAT(error({{"a", a.type, {0, 3}}, b, s}), AllOf(HasSubstr("'a'"), HasSubstr("positive")));
  EXPECT_THAT(error({a, {"b", b.type, {6, 5}}, s}),
              AllOf(HasSubstr("input 'b'"), HasSubstr("'N' is 4 in 'a'")));
  EXPECT_THAT(error({a, b, s}, {{"K", 7}}), HasSubstr("'K' is 7 as given"));
  EXPECT_THAT(error({a, b, s}, {{"Q", 7}}), HasSubstr("unknown size 'Q'"));
}

TEST(Costs, OfAMatmul) {
  const Sizes sizes = {{"M", 3}, {"K", 5}, {"N", 7}};
  const Costs costs = costs_of(analyze(testing::workload("matmul").source, sizes));
  EXPECT_EQ(costs.flops, 2 * 3 * 5 * 7);
  EXPECT_EQ(costs.min_bytes, 4 * (15 + 35 + 21));
  EXPECT_EQ(costs.peak_bytes, costs.min_bytes);
  EXPECT_EQ(costs_of(analyze(testing::workload("matmul_half").source, sizes)).flops, costs.flops);
}

TEST(Costs, CountOnlyWhatIsReadAndComputed) {
  const auto costs = [](std::string_view body) {
    return costs_of(program_of("float(100) x, float(50, 8) e, int32(3) id", body));
  };
  EXPECT_EQ(costs("y(p) = x(4 * p) * x(4 * p)").min_bytes, 4 * (25 + 25));
  EXPECT_EQ(costs("y(p) = x(p) + x(p + 1)").min_bytes, 4 * (100 + 99));
  EXPECT_EQ(costs("y(l, d) = e(id(l), d)").min_bytes, 4 * (24 + 3 + 24));
  EXPECT_EQ(costs("y(p) = d * d * rsqrt(7) where d = x(p + 0) - 1").flops, 300);
  EXPECT_EQ(costs("y(p) = x(p) + 1 > 0 ? fma(x(p), 2, 3) : 0").flops, 200);
  // At most two of the three temporaries are alive at once.
  EXPECT_EQ(costs("a(p) = x(p) b(p) = a(p) c(p) = b(p) y +=! c(p)").peak_bytes,
            4 * (503 + 1 + 200));
}

TEST(Costs, Saturate) {
  const Program program =
      program_of("float(N) x", "y +=! x(i) * x(j)" + repeated(" * x(i)", 9), {{"N", 1 << 30}});
  EXPECT_EQ(costs_of(program).flops, INT64_MAX);
}

}  // namespace
}  // namespace tctune::lang
