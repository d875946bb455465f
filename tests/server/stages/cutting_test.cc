// Programs cut into the problems of their stages, and the arithmetic that shares a budget out.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "codegen/generate.h"
#include "codegen/schedule/mapping_space.h"
#include "server/stages/allocation.h"
#include "server/stages/staged_program.h"
#include "tests/support/random_program.h"
#include "tests/support/workloads.h"
#include "tuner/measure/target_description.h"

namespace tctune::server {
namespace {

using codegen::Point;
using ::testing::ElementsAre;
using ::testing::Optional;

const v1::Target& target() {
  static const v1::Target a100 = measure::resolve_target("a100");
  return a100;
}

StagedProgram cut(const lang::Program& program, const v1::Options& pins = {}) {
  return cut_into_stages(program, target(), pins, 1).value();
}

std::vector<size_t> stages_of(const Level& level) {
  std::vector<size_t> stages(level.occurrences.size());
  std::ranges::transform(level.occurrences, stages.begin(), &Occurrence::stage);
  return stages;
}

// A kernel's tokens, with each numbered name replaced by the turn of its first use in the body.
std::string anonymous_kernel(const codegen::Generated& generated, int position) {
  const v1::Launch& launch = generated.manifest.launches(position);
  const std::string& source = generated.source;
  const size_t start = source.find("{\n", source.find(launch.kernel() + "("));
  std::map<std::string, size_t> names;
  std::string text = fmt::format("{} {} {}\n", fmt::join(launch.grid(), "x"),
                                 fmt::join(launch.block(), "x"), launch.dynamic_shared_bytes());
  std::string word;
  for (const char letter : source.substr(start, source.find("\n}\n", start) - start)) {
    if (std::isalnum(letter) != 0 || letter == '_') {
      word += letter;
      continue;
    }
    const bool is_tensor = word.find("tmp") != std::string::npos || word.starts_with("in") ||
                           word.find("out") != std::string::npos || word.find("_in") < word.size();
    const bool is_numbered =
        word.find_first_of("0123456789") < word.size() && word.find("int") == std::string::npos;
    if (is_tensor && is_numbered) {
      word = fmt::format("@{}", names.emplace(word, names.size()).first->second);
    }
    text += std::exchange(word, "");
    if (std::isspace(letter) == 0) text += letter;
    if (letter == ';') text += '\n';
  }
  EXPECT_THAT(text, ::testing::HasSubstr("@0"));
  return text;
}

Point random_mapping(const DistinctStage& stage, std::mt19937& random) {
  for (int attempt = 0; attempt < 20; ++attempt) {
    try {
      Point mapping;
      stage.space.choose(
          "", [&](const auto& choice) { return choice.values[random() % choice.values.size()]; },
          mapping);
      return mapping;
    } catch (const InfeasibleError&) {
      continue;
    }
  }
  return stage.space.default_point();
}

struct Tally {
  int stages = 0;
  int with_problem = 0;
};

// At every level, gives each stage a random mapping and compares its kernels alone and in place.
void compare_kernels(const lang::Program& program, const v1::Options& pins, Tally& tally) {
  const StagedProgram staged = cut(program, pins);
  std::mt19937 random(tally.stages);
  for (const Level& level : staged.levels) {
    std::vector<Point> mappings;
    mappings.reserve(level.occurrences.size());
    for (const Occurrence& occurrence : level.occurrences) {
      mappings.push_back(random_mapping(staged.stages[occurrence.stage], random));
    }
    const codegen::Generated whole = codegen::generate(program, target(), level.compose(mappings));
    EXPECT_EQ(level.take_apart(whole.manifest.options()), mappings);
    int next = 0;
    for (size_t position = 0; position < mappings.size(); ++position) {
      const DistinctStage& stage = staged.stages[level.occurrences[position].stage];
      const int first = next;
      next += whole.results[first].front().parts > 1 ? 2 : 1;
      ++tally.stages;
      if (stage.key.empty()) continue;
      ++tally.with_problem;
      SCOPED_TRACE(fmt::format("fusion {}\n{}", level.fusion, stage.problem.source()));
      v1::Options options = codegen::to_options(mappings[position]);
      if (stage.pins.has_fusion()) options.set_fusion(stage.pins.fusion());
      const codegen::Generated alone =
          codegen::generate(lang::analyze(stage.problem), target(), options);
      ASSERT_EQ(alone.manifest.launches_size(), next - first);
      for (int launch = first; launch < next; ++launch) {
        ASSERT_EQ(anonymous_kernel(alone, launch - first), anonymous_kernel(whole, launch));
      }
    }
  }
}

v1::Options unfused() {
  v1::Options pins;
  pins.set_fusion(0);
  return pins;
}

TEST(CuttingTest, EachStageOfTheExamplesGivesTheSameKernelsAloneAsInPlace) {
  Tally tally;
  for (const testing::Workload& workload : testing::workloads()) {
    SCOPED_TRACE(workload.name);
    const lang::Program program = lang::analyze(workload.source, workload.bench.front().sizes);
    compare_kernels(program, {}, tally);
    if (program.statements.size() > 1) compare_kernels(program, unfused(), tally);
  }
  EXPECT_GT(tally.stages, 60);
  EXPECT_EQ(tally.with_problem, tally.stages);
}

TEST(CuttingTest, SoDoesEachStageOfRandomPrograms) {
  Tally tally;
  for (uint64_t seed = 0; seed < 120; ++seed) {
    const testing::RandomProgram drawn = testing::random_program(seed);
    SCOPED_TRACE(drawn.source);
    compare_kernels(lang::analyze(drawn.source, drawn.sizes), {}, tally);
  }
  EXPECT_GT(tally.stages, 150);
  EXPECT_GT(tally.with_problem, tally.stages * 0.95);
}

// The printed form of a checked program spells out every range, conversion and constant.
TEST(CuttingTest, AProgramThatIsWrittenOutAgainComputesTheSame) {
  for (const char* statements : {
           "Y(i) = X(i) * -3 + float(double(int64(N) * 1000000007) + 0.1) - (X(i) - X(i)) / -X(i)",
           "Y(i) max=! X(i + j) where i in 2:5, j in -2:1",
           "Y(i) min=! int64(X(i + j)) where i in 2:5, j in 0:2",
           ("Y(i) = uint8(X(i)) + uint8(200) > uint8(3) && !(X(i) < 1 || i == 2) ? i % 3 : "
            "-2147483647 - 1"),
           "Y(i) = X(int32(X(i))) + (i < 2 ? X(i + 7) : i > 4 ? 1 : 2) where i in 0:N",
           "exp(i) +=! half(X(j)) * half(X(i)) \n Y(n) = log(exp(n)) \n Y(n) = Y(n) * 1e-30",
           "Total +=! X(i) \n Y(i, One) = uint64(0 - 1) / uint64(Total) where i in 0:3, One in 0:1",
       }) {
    SCOPED_TRACE(statements);
    const lang::Program program =
        lang::analyze(fmt::format("def f(float(N) X) -> (Y) {{ {} }}", statements), {{"N", 8}});
    Excerpt excerpt = {.outputs = {program.statements.back().tensor}};
    while (excerpt.statements.size() < program.statements.size()) {
      excerpt.statements.push_back(static_cast<int>(excerpt.statements.size()));
    }
    const lang::Program again = lang::analyze(write_excerpt(program, excerpt, "g"));
    // An infinity has no literal, so it comes back as the quotient that gives it.
    std::string expected = lang::to_string(program);
    if (const size_t at = expected.find("-inf"); at != std::string::npos) {
      expected.replace(at, 4, "(-1.0 / 0.0)");
    }
    EXPECT_EQ(lang::to_string(again), expected);
  }
}

TEST(CuttingTest, EqualStagesAreOneProblemWhateverTheirNames) {
  const lang::Program program = lang::analyze(R"(
    def chain(float(M, N) X, float(N, N) U, float(N, N) V, float(N, P) W) -> (Y) {
      A(m, n) +=! X(m, k) * U(k, n)
      B(r, c) +=! A(r, t) * V(t, c) where t in 0:N
      Y(m, p) +=! B(m, k) * W(k, p)
    })",
                                              {{"M", 512}, {"N", 256}, {"P", 128}});
  const StagedProgram staged = cut(program);
  EXPECT_THAT(stages_of(staged.levels.front()), ElementsAre(0, 0, 1));
  EXPECT_EQ(
      staged.stages[1].key,
      lang::analyze(testing::workload("matmul").source, {{"M", 512}, {"K", 256}, {"N", 128}}).key);
  EXPECT_EQ(staged.stages[1].problem.source(),
            "def chain_Y(float32(M, K) B, float32(K, P) W) -> (Y) {\n"
            "  Y(m, p) +=! B(m, k) * W(k, p)\n}\n");
  EXPECT_FALSE(cut_into_stages(program, target(), {}, 4));

  v1::Options pins;
  pins.set_unroll(2);
  pins.add_stages()->set_unroll(4);
  const StagedProgram pinned = cut(program, pins);
  EXPECT_THAT(stages_of(pinned.levels.front()), ElementsAre(0, 1, 2));
  EXPECT_EQ(pinned.stages[0].key, pinned.stages[1].key);
  EXPECT_EQ(pinned.stages[0].pins.unroll(), 4);
  EXPECT_EQ(pinned.stages[1].pins.unroll(), 2);
}

const Point kDefault = {{"unroll", 1}};
const Point kOther = {{"unroll", 2}};

StageRecord timed(double time_us, double roofline_us = 0) {
  return {.default_mapping = kDefault,
          .is_open = true,
          .in_program_us = {{kDefault, time_us}},
          .roofline_us = roofline_us};
}

std::optional<size_t> next_of(const std::vector<StageRecord>& records,
                              std::vector<std::vector<size_t>> levels) {
  return Allocation(records, std::move(levels), 0).most_promising();
}

TEST(AllocationTest, TrialsGoWhereTheMostTimeCanBeWon) {
  std::vector<StageRecord> records = {timed(100), timed(60)};
  EXPECT_THAT(next_of(records, {{0, 1}}), Optional(0));
  EXPECT_THAT(next_of(records, {{0, 1, 1}}), Optional(1)) << "it runs twice";
  EXPECT_THAT(next_of({timed(100, 90), timed(60)}, {{0, 1}}), Optional(1)) << "near its roofline";
  records[0].trials = 2;
  EXPECT_THAT(next_of(records, {{0, 1}}), Optional(0));
  records[0].trials_since_gain = 2;
  EXPECT_THAT(next_of(records, {{0, 1}}), Optional(1)) << "it has stopped gaining";
  records[1].is_open = false;
  EXPECT_THAT(next_of(records, {{0, 1}}), Optional(0));
  records[0].is_open = false;
  EXPECT_EQ(next_of(records, {{0, 1}}), std::nullopt);
}

TEST(AllocationTest, ALevelThatIsBehindGetsTrialsOnlyIfItIsClose) {
  std::vector<StageRecord> records = {timed(1000, 998), timed(50), timed(55)};
  records[1].trials = 10;
  records[0].is_open = false;
  EXPECT_THAT(next_of(records, {{0, 1}, {0, 2}}), Optional(2));
  records[2] = timed(100);
  EXPECT_THAT(next_of(records, {{0, 1}, {0, 2}}), Optional(1));
  records[2] = timed(40);
  EXPECT_EQ(Allocation(records, {{0, 1}, {0, 2}}, 0).leader(), 1);
  EXPECT_FALSE(Allocation(records, {{0, 2}, std::vector<size_t>(600, 1)}, 0).could_lead(1));
}

TEST(AllocationTest, AWinnerThatIsSlowerWithinTheProgramLosesItsPlace) {
  std::vector<StageRecord> records = {timed(10)};
  records[0].winner = kOther;
  records[0].alone_us = {{kDefault, 20}, {kOther, 16}};
  EXPECT_THAT(Allocation(records, {{0}}, 0).total_us(0), Optional(8));
  records[0].in_program_us[kOther] = 10.2;
  EXPECT_THAT(Allocation(records, {{0}}, 0).mappings(0), ElementsAre(kDefault));
  EXPECT_THAT(Allocation(records, {{0}}, 0.03).mappings(0), ElementsAre(kOther));
}

}  // namespace
}  // namespace tctune::server
