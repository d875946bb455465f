// Whole networks and gradients: how they are scheduled, and that their check can fail.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <set>

#include "codegen/target.h"
#include "tests/codegen/generator/mappings.h"
#include "tests/driver/stand_in.h"
#include "tests/support/evaluation.h"

namespace tctune::testing {
namespace {

using ::testing::HasSubstr;

codegen::Generated plan(const std::string& source, const lang::Sizes& sizes = {},
                        const std::string& options = "{}") {
  return codegen::generate(lang::analyze(source, sizes), codegen::find_target("h100"),
                           options_from(options));
}

size_t count_kernels(const v1::Manifest& manifest) {
  std::set<std::string> names;
  for (const v1::Launch& launch : manifest.launches()) names.insert(launch.kernel());
  return names.size();
}

void expect_mappings_right(const std::string& source, const lang::Sizes& sizes,
                           const std::string& pins, int random_mappings) {
  const v1::Problem problem = problem_from(source, sizes);
  const codegen::MappingSpace space(lang::analyze(problem), codegen::find_target("h100"),
                                    options_from(pins));
  std::mt19937 random(3);
  for (int trial = 0; trial <= random_mappings; ++trial) {
    const v1::Options options =
        codegen::to_options(trial == 0 ? space.default_point() : random_point(space, random));
    const measure::Evaluation evaluation = evaluate_mapping(problem, "h100", options).evaluation;
    EXPECT_TRUE(evaluation.ok()) << evaluation.reason << "\n" << to_compact_json(options);
    EXPECT_EQ(evaluation.check.warning(), "");
  }
}

struct Case {
  std::string name;
  std::string source;  // over the sizes N, C, F and H
};

const Case kContractions[] = {
    {"FilterGradient", R"(def f(float(N, C, H, H) X, float(N, F, H, H) G) -> (D) {
       D(f, c, i, j) +=! G(n, f, h, w) * (y >= 0 && y < H && x >= 0 && x < H ? X(n, c, y, x) : 0.0)
         where h in 0:H, w in 0:H, i in 0:3, j in 0:3, y = h + i - 1, x = w + j - 1 })"},
    {"StridedInputGradient", R"(def f(float(N, F, H, H) G, float(F, C, 3, 3) W) -> (D) {
       D(n, c, y, x) +=! (h >= 0 && h < 2 * H && h % 2 == 0 && w >= 0 && w < 2 * H && w % 2 == 0
                          ? G(n, f, h / 2, w / 2) : 0.0) * W(f, c, i, j)
         where y in 0:2 * H, x in 0:2 * H, i in 0:3, j in 0:3, h = y - i + 1, w = x - j + 1 })"},
    {"InputGradientByPhase", R"(def f(float(N, F, H) G, float(F, C, 3) W) -> (D) {
       D(n, c, y) +=! h >= 0 && h < H && i < 3 ? G(n, f, h) * W(f, c, i) : 0.0
         where y in 0:2 * H, a in 0:2, h = (y + 1) / 2 - a, i = 2 * a + (y + 1) % 2 })"},
    {"Groups", R"(def f(float(N, C, H) X, float(F, 3, 3) W, float(F) B) -> (Y) {
       Y(n, f, h) +=! X(n, f / (F / 2) * 3 + c, h + i) * W(f, c, i) where f in 0:F, c in 0:3
       Y(n, f, h) = Y(n, f, h) + B(f) })"},
    {"MergedHeads", R"(def f(float(N, 2, H, C) P, float(N, C, F) V) -> (Y) {
       Y(n, s, e) +=! P(n, e / (F / 2), s, t) * V(n, t, e) where e in 0:F })"},
    {"BetweenReshapes", R"(def f(float(N, H, C) X, float(F, C) W, float(N, H, F) B) -> (Y) {
       Rows(m, c) = X(m % N, m / N, c) where m in 0:N * H
       Product(m, f) +=! Rows(m, c) * W(f, c)
       Steps(h, n, f) = Product(h * N + n, f) where h in 0:H, n in 0:N
       Sum(n, h, f) = tanh(Steps(h, n, f)) + B(n, h, f)
       Y(n, k, h, d) = Sum(n, h, k * (F / 2) + d) where k in 0:2, d in 0:F / 2 })"},
};

class Contractions : public ::testing::TestWithParam<Case> {};

TEST_P(Contractions, AreOneTiledStage) {
  const v1::Options options =
      plan(GetParam().source, {{"N", 16}, {"C", 64}, {"F", 128}, {"H", 56}}).manifest.options();
  EXPECT_EQ(options.stages_size(), 0);
  EXPECT_EQ(options.schedule(), v1::SCHEDULE_TILED);
}

TEST_P(Contractions, AreRightInTiles) {
  expect_mappings_right(GetParam().source, {{"N", 3}, {"C", 36}, {"F", 20}, {"H", 7}},
                        R"({"schedule": "SCHEDULE_TILED"})", 2);
}

INSTANTIATE_TEST_SUITE_P(Networks, Contractions, ::testing::ValuesIn(kContractions),
                         [](const auto& info) { return info.param.name; });

TEST(Networks, RowsPassOnWhatFollowsAReshape) {
  const std::string source = R"(def f(float(B, K) X, float(24, K) W) -> (Y) {
    P(b, e) +=! X(b, k) * W(e, k)
    Q(b, d, h) = tanh(P(b, 6 * h + d)) where h in 0:4, d in 0:6
    R(b, h, d) = erf(P(b, 6 * h + d)) where h in 0:4, d in 0:6
    Y(b, h) max=! R(b, h, d) - Q(b, d, 3 - h) where h in 0:4 })";
  const lang::Sizes sizes = {{"B", 37}, {"K", 10}};
  EXPECT_EQ(plan(source, sizes).manifest.launches_size(), 1);
  expect_mappings_right(source, sizes, "{}", 4);
}

// A product, and then its 144 elements in ever new shapes and orders, with work in between.
std::string random_layouts(std::mt19937& random) {
  const std::vector<std::vector<int>> shapes = {{12, 12}, {4, 36}, {4, 6, 6},    {4, 3, 12},
                                                {9, 16},  {144},   {2, 2, 9, 4}, {4, 1, 36}};
  std::vector<int> shape = {4, 36};
  std::string body = "t0(i0, i1) +=! a(i0, k) * b(i1, k)\n";
  std::string outputs;
  constexpr int kSteps = 7;
  for (int step = 1; step <= kSteps; ++step) {
    const unsigned kind = random() % 6;
    const std::vector<int> earlier = shape;
    if (kind <= 1) shape = shapes[random() % shapes.size()];
    std::vector<std::string> left;
    std::string offset = "0";
    std::vector<std::string> ranges;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      left.push_back(fmt::format("i{}", axis));
      offset = fmt::format("({}) * {} + {}", offset, shape[axis], left[axis]);
      ranges.push_back(fmt::format("{} in 0:{}", left[axis], shape[axis]));
    }
    std::vector<std::string> read;
    int unit = 144;
    for (const int extent : earlier) {
      unit /= extent;
      read.push_back(fmt::format("({}) / {} % {}", offset, unit, extent));
    }
    std::string value = fmt::format("t{}({})", step - 1, fmt::join(read, ", "));
    if (kind == 2) {
      const size_t other = random() % shape.size();
      std::swap(left.back(), left[other]);
      std::swap(shape.back(), shape[other]);
    } else if (kind == 3) {
      const std::string row =
          fmt::format("m{}({})", step, fmt::join(left.begin(), left.end() - 1, ", "));
      body += fmt::format("{} max=! t{}({})\n", row, step - 1, fmt::join(left, ", "));
      value += " - " + row;
    }
    if (random() % 2 == 0) value = fmt::format("sin({}) + c({})", value, offset);
    body += fmt::format("t{}({}) = {} where {}\n", step, fmt::join(left, ", "), value,
                        fmt::join(ranges, ", "));
    if (step < kSteps && random() % 8 == 0) outputs += fmt::format("t{}, ", step);
  }
  return fmt::format("def f(float(4, 40) a, float(36, 40) b, float(144) c) -> ({}t{}) {{\n{}}}",
                     outputs, kSteps, body);
}

// TCTUNE_FIRST_SEED moves the seeds, as for the other random programs.
TEST(Networks, AreRightThroughRandomLayouts) {
  const char* const offset = std::getenv("TCTUNE_FIRST_SEED");
  const unsigned first = offset == nullptr ? 0 : std::stoul(offset);
  for (unsigned seed = first; seed < first + 10; ++seed) {
    std::mt19937 random(seed);
    const std::string source = random_layouts(random);
    SCOPED_TRACE(source);
    expect_mappings_right(source, {}, seed % 2 == 0 ? "{}" : R"({"fusion": 1})", 1);
  }
}

// Layers of W units with batch norm and ReLU. The last but one sums `late_terms` terms and scales
// by `late_gain`, which are "W" and "1.0" in the others.
std::string network(int layers, const std::string& late_terms = "W",
                    const std::string& late_gain = "1.0") {
  std::string inputs = "float(B, W) h0";
  std::string body;
  for (int layer = 1; layer <= layers; ++layer) {
    const bool is_late = layer == layers - 1;
    inputs += fmt::format(", float(W, W) w{0}, float(W) variance{0}", layer);
    body += fmt::format(
        "s{0}(b, n) +=! h{1}(b, k) * w{0}(k, n) where k in 0:{2}\n"
        "h{0}(b, n) = fmax(s{0}(b, n) * rsqrt(variance{0}(n) + 1e-5) * {3}, 0.0)\n",
        layer, layer - 1, is_late ? late_terms : "W", is_late ? late_gain : "1.0");
  }
  return fmt::format("def network({}) -> (h{}) {{\n{}}}", inputs, layers, body);
}

TEST(Networks, OfAThousandStatementsNeedOneKernelAndTwoBuffers) {
  const v1::Manifest manifest = plan(network(500), {{"B", 4096}, {"W", 1024}}).manifest;
  EXPECT_EQ(manifest.launches_size(), 500);
  EXPECT_EQ(count_kernels(manifest), 1);
  EXPECT_EQ(std::ranges::count(manifest.tensors(), "scratch", &v1::PlanTensor::role), 2);
}

TEST(Networks, ShareNoKernelBetweenStagesThatDiffer) {
  const lang::Sizes sizes = {{"B", 4096}, {"W", 1024}};
  EXPECT_EQ(count_kernels(plan(network(4, "W - 1"), sizes).manifest), 2);
  EXPECT_EQ(count_kernels(plan(network(4, "W", "2.0"), sizes).manifest), 2);
  EXPECT_EQ(count_kernels(plan(network(4), sizes, R"({"stages": [{"unroll": 2}]})").manifest), 2);
}

class DeepCheck : public ::testing::Test {
 protected:
  static constexpr int kLayers = 16;

  // Each layer takes `split` launches.
  static measure::EvaluationRequest candidate(const std::string& source, int batch, int split) {
    return candidate(source, batch, fmt::format(R"({{"fusion": 1, "split": {}}})", split));
  }

  // The plan of `source`, offered for the right network.
  static measure::EvaluationRequest candidate(const std::string& source, int batch,
                                              const std::string& options) {
    static const std::unique_ptr<compile::Compiler> compiler = compile::make_compiler();
    const lang::Sizes sizes = {{"B", batch}, {"W", 64}};
    const codegen::Generated generated = plan(source, sizes, options);
    v1::Bundle bundle;
    bundle.set_source(generated.source);
    *bundle.mutable_manifest() = generated.manifest;
    return {problem_from(network(kLayers), sizes),
            compiler->compile(bundle, v1::NUMERICS_STRICT, {}).bundle, generated.results};
  }

  static v1::Coverage expect_late_faults_caught(measure::Device& device, int batch, int split) {
    measure::EvaluationRequest right = candidate(network(kLayers), batch, split);
    const measure::Evaluation passed = device.evaluate(right, {});
    EXPECT_TRUE(passed.ok()) << passed.reason;
    EXPECT_EQ(passed.check.warning(), "");
    EXPECT_EQ(passed.profile.launches_size(), kLayers * split);

    // Layer 15 reads the first input, as if two buffers had been mixed up.
    auto& launches = *right.bundle.mutable_manifest()->mutable_launches();
    for (v1::Argument& argument : *launches[14 * split].mutable_args()) {
      if (argument.tensor() != right.results[14 * split - 1][0].buffer) continue;
      argument.set_tensor("in0");
    }
    for (const measure::EvaluationRequest& wrong :
         {right, candidate(network(kLayers, "W - 1"), batch, split),
          candidate(network(kLayers, "W", "1.001"), batch, split)}) {
      const measure::Evaluation failed = device.evaluate(wrong, {});
      EXPECT_EQ(failed.outcome, v1::OUTCOME_WRONG_RESULT);
      EXPECT_THAT(failed.reason, ::testing::ContainsRegex("[hs]15\\("));
    }
    return passed.check.coverage();
  }
};

TEST_F(DeepCheck, OfTheOutputsAloneMissesALostTerm) {
  measure::EvaluationRequest wrong = candidate(network(kLayers, "W - 1"), 8, 1);
  wrong.results.clear();  // without which the stages cannot be told apart
  const measure::Evaluation evaluation =
      measure::open_device(v1::DEVICE_KIND_EMULATOR, "h100")->evaluate(wrong, {});
  EXPECT_TRUE(evaluation.ok()) << evaluation.reason;
  EXPECT_THAT(evaluation.check.warning(), HasSubstr("weak"));
}

TEST_F(DeepCheck, CatchesALostTermWhereLayersShareAKernel) {
  const auto device = measure::open_device(v1::DEVICE_KIND_EMULATOR, "h100");
  const measure::Evaluation right = device->evaluate(candidate(network(kLayers), 8, "{}"), {});
  EXPECT_TRUE(right.ok()) << right.reason;
  EXPECT_EQ(right.check.warning(), "");
  EXPECT_EQ(right.profile.launches_size(), kLayers / 4);
  EXPECT_EQ(device->evaluate(candidate(network(kLayers, "W - 1"), 8, "{}"), {}).outcome,
            v1::OUTCOME_WRONG_RESULT);
}

TEST_F(DeepCheck, CatchesLateFaultsInFull) {
  const auto device = measure::open_device(v1::DEVICE_KIND_EMULATOR, "h100");
  EXPECT_EQ(expect_late_faults_caught(*device, 8, 1), v1::COVERAGE_FULL);
  EXPECT_EQ(expect_late_faults_caught(*device, 8, 2), v1::COVERAGE_FULL);
}

TEST_F(DeepCheck, CatchesLateFaultsInASample) {
  const auto device = measure::open_device(v1::DEVICE_KIND_EMULATOR, "h100",
                                           {.full_check_limit = std::chrono::milliseconds(1)});
  EXPECT_EQ(expect_late_faults_caught(*device, 600, 2), v1::COVERAGE_SAMPLED);
}

TEST_F(DeepCheck, CatchesLateFaultsOnAGpu) {
  const char* const path = std::getenv("LD_LIBRARY_PATH");
  const std::string earlier_path = path == nullptr ? "" : path;
  setenv("LD_LIBRARY_PATH", stand_in_directory().c_str(), 1);
  const auto device =
      measure::open_device(v1::DEVICE_KIND_CUDA, "", {.gpu_deadline = std::chrono::minutes(5)});
  EXPECT_EQ(expect_late_faults_caught(*device, 8, 1), v1::COVERAGE_FULL);
  setenv("LD_LIBRARY_PATH", earlier_path.c_str(), 1);
}

}  // namespace
}  // namespace tctune::testing
