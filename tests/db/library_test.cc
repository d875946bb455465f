#include "db/library.h"

#include <gmock/gmock.h>

#include "db/catalog.h"
#include "db/jobs.h"
#include "tests/support/files.h"

namespace tctune::db {
namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::IsEmpty;
using Ids = std::vector<int64_t>;

constexpr v1::DeviceKind kGpu = v1::DEVICE_KIND_CUDA;
constexpr v1::DeviceKind kEmulator = v1::DEVICE_KIND_EMULATOR;
constexpr double kFailure = 0;

// 2,000 GFLOP/s in float32, and 100 GB/s.
v1::Target round_target(const std::string& name, int compute_capability = 80) {
  v1::Target target;
  target.set_name(name);
  target.set_compute_capability(compute_capability);
  target.set_multiprocessors(10);
  target.set_clock_mhz(1000);
  target.set_float32_lanes(100);
  target.set_float64_lanes(10);
  target.set_tensor_lanes(800);
  target.set_memory_gigabytes_per_second(100);
  return target;
}

struct Tuned {
  std::string name;
  int rows = 64;  // it moves 1,000 bytes for each
  v1::DeviceKind device = kEmulator;
  std::string target = "h100";
  std::vector<double> times_us = {1};  // the second is the default mapping's
  std::string driver;
  v1::Numerics numerics = v1::NUMERICS_STRICT;
};

class LibraryTest : public ::testing::Test {
 protected:
  int64_t open(const Tuned& tuned) {
    Problem problem = {.key = "0123456789-" + tuned.name + std::to_string(tuned.rows),
                       .program_key = tuned.name,
                       .numerics = tuned.numerics,
                       .name = tuned.name,
                       .min_bytes = int64_t{1000} * tuned.rows};
    (*problem.as_sent.mutable_sizes())["M"] = tuned.rows;
    (*problem.as_sent.mutable_sizes())["KM"] = 7;
    v1::DeviceInfo device;
    device.set_kind(tuned.device);
    device.set_driver_version(tuned.driver);
    *device.mutable_target() = round_target(tuned.target);
    return open_ranking(transaction_, problem, device, {}, 1, "source 1");
  }

  Ids add_trials(int64_t ranking, const std::vector<double>& times_us) {
    begin_job(transaction_, job_, ranking);
    Ids ids;
    ids.reserve(times_us.size());
    for (const double time_us : times_us) {
      v1::Trial trial;
      trial.set_source_hash("source " + std::to_string(ids.size()));
      trial.set_outcome(time_us == kFailure ? v1::OUTCOME_TIMEOUT : v1::OUTCOME_OK);
      trial.mutable_profile()->mutable_timing()->set_median_us(time_us);
      ids.push_back(add_trial(transaction_, {.ranking = ranking, .job = job_}, trial, {}));
    }
    return ids;
  }

  int64_t tune(const Tuned& tuned) {
    const int64_t ranking = open(tuned);
    job_ = add_job(transaction_, {.name = "test"}, ranking, {});
    add_trials(ranking, tuned.times_us);
    transaction_->execute("UPDATE rankings SET last_used = ? WHERE id = ?", job_, ranking);
    return ranking;
  }

  Ids find(LibraryQuery query) {
    query.count = 100;
    const LibraryPage page = search_library(transaction_, query);
    EXPECT_EQ(page.total, std::ssize(page.rankings));
    return page.rankings;
  }

  testing::TemporaryDirectory folder_;
  Database database_{folder_.path() / "tctune.db"};
  Transaction transaction_ = database_.write();
  int64_t job_ = 0;
};

TEST_F(LibraryTest, NeverRanksAnEstimateAgainstAMeasurement) {
  // With gains of 4, 2, 1.5 and 9, and 0.64, 0.32, 0.8 and 0.1 of the roofline.
  const int64_t quick = tune({.name = "a", .times_us = {1, 4}});
  const int64_t measured = tune({.name = "B", .device = kGpu, .times_us = {2, 4}});
  const int64_t slow = tune({.name = "c", .rows = 640, .times_us = {8, 12}});
  const int64_t slowest = tune({.name = "d", .rows = 100, .device = kGpu, .times_us = {10, 90}});
  const int64_t failed = tune({.name = "e", .device = kGpu, .times_us = {kFailure}});
  const auto expect_orders = [&](LibraryOrder order, const Ids& usual, const Ids& reversed) {
    EXPECT_EQ(find({.order = order}), usual);
    EXPECT_EQ(find({.order = order, .reverse = true}), reversed);
  };
  expect_orders(LibraryOrder::kTime, {measured, slowest, failed, quick, slow},
                {slowest, measured, failed, slow, quick});
  expect_orders(LibraryOrder::kGain, {slowest, measured, failed, quick, slow},
                {measured, slowest, failed, slow, quick});
  expect_orders(LibraryOrder::kRoofline, {measured, slowest, failed, slow, quick},
                {slowest, measured, failed, quick, slow});
  expect_orders(LibraryOrder::kName, {quick, measured, slow, slowest, failed},
                {failed, slowest, slow, measured, quick});
  expect_orders(LibraryOrder::kRecent, {failed, slowest, slow, measured, quick},
                {quick, measured, slow, slowest, failed});
  expect_orders(LibraryOrder::kTrials, {slowest, slow, measured, quick, failed},
                {failed, quick, measured, slow, slowest});
}

TEST_F(LibraryTest, EveryWordAndFilterMustMatch) {
  const int64_t small = tune({.name = "MatMul"});
  const int64_t large = tune({.name = "MatMul", .rows = 640, .device = kGpu, .target = "a100"});
  const int64_t other = tune({.name = "soft_max", .rows = 7, .numerics = v1::NUMERICS_FAST});
  EXPECT_THAT(find({.words = {"atmu"}}), ElementsAre(large, small));
  EXPECT_THAT(find({.words = {"matmul", "M=64"}}), ElementsAre(small));
  EXPECT_THAT(find({.words = {"m=7"}}), ElementsAre(other)) << "and not KM=7";
  EXPECT_THAT(find({.words = {"km="}}), ElementsAre(other, large, small));
  EXPECT_THAT(find({.words = {"64"}}), ElementsAre(large, small));
  EXPECT_THAT(find({.words = {"A100"}}), ElementsAre(large));
  EXPECT_THAT(find({.words = {"fast"}}), ElementsAre(other));
  EXPECT_THAT(find({.words = {"0123456789-soft"}}), ElementsAre(other));
  EXPECT_THAT(find({.words = {"_"}}), ElementsAre(other));
  for (const char* word : {"%", "*", "'", "012", "é"}) {
    EXPECT_THAT(find({.words = {word}}), IsEmpty()) << word;
  }
  EXPECT_THAT(find({.target = "h100"}), ElementsAre(other, small));
  EXPECT_THAT(find({.kind = v1::TIMING_KIND_MEASURED}), ElementsAre(large));
  EXPECT_THAT(find({.target = "h100", .program_key = "MatMul"}), ElementsAre(small));
}

TEST_F(LibraryTest, AnEntryIsItsLatestRankingWithAResult) {
  tune({.name = "f", .device = kGpu, .driver = "1"});
  const int64_t latest = tune({.name = "f", .device = kGpu, .driver = "2"});
  tune({.name = "f", .device = kGpu, .times_us = {kFailure}, .driver = "3"});
  const int64_t estimated = tune({.name = "f"});
  const int64_t elsewhere = tune({.name = "f", .target = "a100"});
  tune({.name = "queued", .target = "t4", .times_us = {}});
  EXPECT_THAT(find({}), ElementsAre(elsewhere, estimated, latest));
  EXPECT_THAT(library_targets(transaction_), ElementsAre("a100", "h100"));

  const LibraryPage page = search_library(transaction_, {.offset = 1, .count = 1});
  EXPECT_THAT(page.rankings, ElementsAre(estimated));
  EXPECT_EQ(page.total, 3);
  EXPECT_EQ(search_library(transaction_, {.offset = 3, .count = 1}).total, 3);
}

TEST_F(LibraryTest, AJobThatChangedItsDeviceGivesOneKindOfTime) {
  tune({.name = "f", .times_us = {1, 2}});
  Ids measured = add_trials(open({.name = "f", .device = kGpu, .driver = "1"}), {3});
  const int64_t last = open({.name = "f", .device = kGpu, .driver = "2"});
  measured.push_back(add_trials(last, {4}).front());
  EXPECT_EQ(ranking_of_job(transaction_, job_), last);
  EXPECT_THAT(comparable_trials_of_job(transaction_, job_, 0, 10), ElementsAreArray(measured));
}

TEST(Roofline, IsTheSlowerOfArithmeticAndMemory) {
  const auto time_us = [](int64_t bytes, Arithmetic arithmetic, int compute_capability = 80) {
    return roofline_of(16'000'000, bytes, arithmetic, round_target("gpu", compute_capability))
        .time_us;
  };
  EXPECT_DOUBLE_EQ(time_us(1, Arithmetic::kFloat32), 8);
  EXPECT_DOUBLE_EQ(time_us(1, Arithmetic::kFloat64), 80);
  EXPECT_DOUBLE_EQ(time_us(1, Arithmetic::kTensor), 1);
  EXPECT_DOUBLE_EQ(time_us(1, Arithmetic::kTf32), 2);
  EXPECT_DOUBLE_EQ(time_us(1, Arithmetic::kTf32, 75), 8);
  EXPECT_DOUBLE_EQ(time_us(1'000'000, Arithmetic::kFloat32), 10);
  EXPECT_EQ(roofline_of(1, 1, Arithmetic::kTensor, {}).time_us, 0);
}

}  // namespace
}  // namespace tctune::db
