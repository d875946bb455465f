// Archives and locks between two databases, each with a machine of its own.
#include "server/sharing.h"

#include "server/archive_file.h"
#include "server/job_plan.h"
#include "server/locks.h"
#include "tests/server/scripted_machine.h"

namespace tctune::server {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class SharingTest : public ServiceTest {
 protected:
  static std::string export_from(Service& service, const v1::ExportRequest& request = {}) {
    std::string archive;
    export_archive(service.workshop(), request,
                   [&](const v1::ExportResponse& part) { archive += part.data(); });
    return archive;
  }

  // In small parts, so that records and their lengths are cut anywhere.
  static v1::ImportResponse import_into(Service& service, std::string_view archive,
                                        bool trust = false, Callers callers = Callers::kOwner) {
    return import_archive(service.workshop(), callers, [&](v1::ImportRequest& part) {
      part.set_trust_binaries(trust);
      part.set_data(std::string(archive.substr(0, 61)));
      archive.remove_prefix(part.data().size());
      return !part.data().empty();
    });
  }

  // The archive with a sound checksum over other contents.
  static std::string rewritten(const std::string& archive,
                               const std::function<void(v1::ArchiveRecord&)>& change) {
    std::string result;
    ArchiveEncoder encoder([&](std::string_view bytes) { result += bytes; });
    ArchiveDecoder decoder([&](v1::ArchiveRecord record) {
      change(record);
      encoder.add(record);
    });
    decoder.add(archive);
    encoder.finish();
    return result;
  }

  // All that `top` says but the ids, which belong to one database.
  static std::string listing(Service& service, const std::string& fields = R"("k": 100)") {
    v1::TopKResponse response = service.top_k(request_for<v1::TopKRequest>(matmul(), fields));
    for (v1::Result& result : *response.mutable_results()) {
      result.clear_trial();
      result.clear_job();
    }
    return to_json(response);
  }

  void reopen_other() {
    other_.reset();
    other_ = std::make_unique<Service>(other_machine_.service_options(other_database_));
  }

  v1::Job tune_other(const std::string& fields) {
    return watch(*other_, other_->start_job(request_for<v1::StartJobRequest>(matmul(), fields)));
  }

  v1::FetchKernelResponse fetch_other() {
    return other_->fetch_kernel(request_for<v1::FetchKernelRequest>(matmul(), ""));
  }

  v1::LockKernelResponse lock(int64_t trial) {
    return lock_kernel(service_->workshop(), request_for<v1::LockKernelRequest>(
                                                 matmul(), R"("trial": )" + std::to_string(trial)));
  }

  static std::string reproduce(Service& service, const v1::Recipe& recipe,
                               const v1::Problem& problem = matmul()) {
    v1::FetchLockedRequest request;
    *request.mutable_problem() = problem;
    *request.mutable_recipe() = recipe;
    return files_of(fetch_locked(service.workshop(), request).bundle());
  }

  static std::string files_of(v1::Bundle bundle) {
    bundle.mutable_manifest()->mutable_problem()->clear_sizes();  // a map, in any order
    return bundle.SerializeAsString();
  }

  std::filesystem::path other_database_ = folder_.path() / "other.db";
  ScriptedMachine other_machine_;
  std::unique_ptr<Service> other_ =
      std::make_unique<Service>(other_machine_.service_options(other_database_));
};

TEST_F(SharingTest, EverythingArrivesAndNoFurtherImportChangesAnything) {
  machine_.gpu = "h100";
  machine_.noise = 0.02;
  service_ = open_service();
  tune_with(R"("trials": 3, "device": "DEVICE_KIND_EMULATOR")");
  tune_with(R"("trials": 6, "keep": 4)");
  machine_.driver = "560";
  service_ = open_service();
  lock(tune_with(R"("trials": 1)").best().trial());
  const std::string archive = export_from(*service_);

  const v1::ImportResponse first = import_into(*other_, archive, /*trust=*/true);
  EXPECT_EQ(to_json(first.added()), to_json(first.read()));
  EXPECT_EQ(first.added().rankings(), 3);
  EXPECT_EQ(first.added().locks(), 1);
  EXPECT_THAT(listing(*other_), HasSubstr("the driver was 550 and is now 560"));
  for (const char* fields : {R"("k": 100)", R"("device": "DEVICE_KIND_EMULATOR")"}) {
    EXPECT_EQ(listing(*other_, fields), listing(*service_, fields));
  }
  EXPECT_EQ(files_of(fetch_other().bundle()), files_of(fetch().bundle()));
  EXPECT_EQ(other_machine_.compilations, 0);
  EXPECT_EQ(other_->list_jobs({}).jobs_size(), 3);

  for (Service* service : {other_.get(), service_.get()}) {
    EXPECT_EQ(import_into(*service, archive).added().ByteSizeLong(), 0);
    EXPECT_TRUE(export_from(*service) == archive);
  }
}

TEST_F(SharingTest, TwoSearchesOfOneProblemMergeWithEachBinaryOnce) {
  tune_with(R"("trials": 5, "strategy": "STRATEGY_RANDOM", "seed": 1)");
  tune_other(R"("trials": 5, "strategy": "STRATEGY_RANDOM", "seed": 2)");
  const v1::ImportResponse merged = import_into(*other_, export_from(*service_));
  EXPECT_EQ(merged.added().trials(), 4);  // both tried the default mapping
  EXPECT_EQ(merged.added().rankings(), 0);
  EXPECT_EQ(import_into(*service_, export_from(*other_)).added().trials(), 4);
  EXPECT_EQ(top().results_size(), 9);
  EXPECT_EQ(listing(*other_), listing(*service_));
}

TEST_F(SharingTest, ALaterWinnerTravelsAndAnOlderArchiveCannotUndoIt) {
  machine_.gpu = "h100";
  service_ = open_service();
  const v1::Job early = tune(job_request(1));
  const std::string older = export_from(*service_);
  import_into(*other_, older);
  // The GPU slows down, so the first winner's old time is the lowest of all.
  machine_.level = 3;
  tune(job_request(4));
  const std::string winner = tune_with(R"("refresh": true)").best().artifact();
  ASSERT_NE(winner, early.best().artifact());

  import_into(*other_, export_from(*service_));
  for (Service* service : {other_.get(), service_.get()}) import_into(*service, older);
  EXPECT_EQ(top().results(0).artifact(), winner);
  EXPECT_EQ(listing(*other_), listing(*service_));
}

TEST_F(SharingTest, ARefutationFromEitherSideWinsAndEndsALock) {
  const v1::Recipe recipe = lock(tune(job_request(1)).best().trial()).recipe();
  other_machine_.outcome = v1::OUTCOME_WRONG_RESULT;
  tune_other(R"("trials": 1)");
  import_into(*other_, export_from(*service_));
  EXPECT_THAT([&] { fetch_other(); }, fails_with<NotFoundError>("nothing is stored"));
  import_into(*service_, export_from(*other_));
  EXPECT_THAT([&] { fetch(); }, fails_with<NotFoundError>("nothing is stored"));
  EXPECT_THAT([&] { reproduce(*service_, recipe); }, fails_with<NotFoundError>("found the locked"));
}

TEST_F(SharingTest, WorkersThatDiedElsewhereOverturnNoResultAndNoLock) {
  const v1::Recipe recipe = lock(tune(job_request(1)).best().trial()).recipe();
  const std::string before = listing(*service_);
  other_machine_.outcome = v1::OUTCOME_FAULT;
  other_machine_.presumed = true;
  tune_other(R"("trials": 1)");
  other_machine_.gpu = "h100";  // a ranking that this side lacks
  reopen_other();
  tune_other(R"("trials": 1)");
  const std::string archive = export_from(*other_);

  import_into(*service_, archive);
  EXPECT_EQ(listing(*service_), before);
  EXPECT_EQ(reproduce(*service_, recipe), files_of(fetch().bundle()));
  EXPECT_EQ(import_into(*service_, archive).added().ByteSizeLong(), 0);
}

TEST_F(SharingTest, AnEstimateThatAGpuHasRefutedCannotBeLocked) {
  const int64_t trial = tune(job_request(1)).best().trial();
  machine_.gpu = "h100";
  machine_.outcome = v1::OUTCOME_FAULT;
  service_ = open_service();
  tune(job_request(1));
  EXPECT_THAT([&] { lock(trial); }, fails_with<NotFoundError>("on another device"));
}

TEST_F(SharingTest, AJobThatWasRunningArrivesCancelledAndCatchesUp) {
  machine_.allow_trials(2);
  const v1::Job job = service_->start_job(job_request(4));
  watch_until(*service_, job, 2);
  import_into(*other_, export_from(*service_));
  EXPECT_EQ(other_->list_jobs({}).jobs(0).state(), v1::JOB_STATE_CANCELLED);
  machine_.allow_trials(100);
  watch(*service_, job);
  EXPECT_EQ(import_into(*other_, export_from(*service_)).added().trials(), 2);
  const v1::ListJobsResponse jobs = other_->list_jobs({});
  ASSERT_EQ(jobs.jobs_size(), 1);
  EXPECT_EQ(jobs.jobs(0).state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_EQ(jobs.jobs(0).trials_run(), 4);
}

TEST_F(SharingTest, AnExportCanBeLimitedToAProgramUnderAnyNames) {
  EXPECT_THAT([&] { export_from(*service_); }, fails_with<NotFoundError>("nothing is stored"));
  v1::Problem other_program = matmul();
  other_program.set_source(
      "def matmul(float(M, K) A, float(K, N) B) -> (C) { C(m, n) max=! A(m, k) + B(k, n) }");
  tune(job_request(1));
  v1::ExportRequest request;
  *request.mutable_program() = other_program;
  EXPECT_THAT([&] { export_from(*service_, request); }, fails_with<NotFoundError>("at any size"));

  tune(job_request(1, matmul(64)));
  tune(job_request(1, other_program));
  request.mutable_program()->set_source(renamed_matmul().source());
  EXPECT_EQ(import_into(*other_, export_from(*service_, request)).read().problems(), 2);
  EXPECT_EQ(import_into(*other_, export_from(*service_)).added().problems(), 1);
}

TEST_F(SharingTest, NoCutOrFlippedByteGetsAsFarAsTheDatabase) {
  tune(job_request(1));
  const std::string archive = export_from(*service_);
  for (size_t at = 0; at < archive.size(); at += at < 40 || at + 80 > archive.size() ? 1 : 37) {
    std::string flipped = archive;
    flipped[at] ^= 0x10;
    EXPECT_THROW(import_into(*other_, flipped), InputError) << at;
    EXPECT_THAT([&] { import_into(*other_, archive.substr(0, at)); },
                fails_with<InputError>(at == 0 ? "empty" : "cut short"));
  }
  EXPECT_THAT([&] { import_into(*other_, archive + archive); },
              fails_with<InputError>("after its end"));
  EXPECT_THAT([&] { import_into(*other_, "tctune archive 2\nwho knows"); },
              fails_with<InputError>("format 2"));
  EXPECT_THAT([&] { import_into(*other_, testing::read_file(database_)); },
              fails_with<InputError>("is a database"));
  EXPECT_FALSE(std::filesystem::exists(other_database_));
}

TEST_F(SharingTest, RecordsThatTctuneCouldNotHaveWrittenAreRefused) {
  tune(job_request(1));
  const std::string archive = export_from(*service_);
  const auto expect_refusal = [&](const std::string& cause, const auto& change) {
    const std::string changed = rewritten(archive, [&](v1::ArchiveRecord& record) {
      if (record.has_ranking()) change(*record.mutable_ranking());
    });
    EXPECT_THAT([&] { import_into(*other_, changed); }, fails_with<InputError>(cause));
  };
  using Ranking = v1::ArchivedRanking;
  expect_refusal("name", [](Ranking& each) { each.mutable_target()->set_name("h100\n#error"); });
  expect_refusal("multiprocessors",
                 [](Ranking& each) { each.mutable_target()->set_multiprocessors(0); });
  expect_refusal("mixes", [](Ranking& each) { each.set_kind(v1::TIMING_KIND_MEASURED); });
  expect_refusal("no job", [](Ranking& each) { each.mutable_trials(0)->set_job(1); });
  expect_refusal("not ended",
                 [](Ranking& each) { each.mutable_jobs(0)->set_state(v1::JOB_STATE_QUEUED); });
  expect_refusal("not that of its result",
                 [](Ranking& each) { each.mutable_trials(0)->mutable_trial()->set_artifact("x"); });
  EXPECT_FALSE(std::filesystem::exists(other_database_));

  const v1::ImportResponse rekeyed = import_into(*other_, rewritten(archive, [](auto& record) {
    if (record.has_problem()) record.mutable_problem()->set_key("another");
  }));
  EXPECT_THAT(rekeyed.warnings(), ElementsAre(HasSubstr("was left out")));
  EXPECT_EQ(rekeyed.added().ByteSizeLong(), 0);
}

TEST_F(SharingTest, AMergeThatFailsLeavesNothing) {
  tune_other(R"("trials": 3, "target": "a100")");
  tune(job_request(1));
  const std::string before = export_from(*service_);
  change_database(
      "CREATE TRIGGER full BEFORE INSERT ON bundles BEGIN SELECT raise(ABORT, 'no room'); END");
  EXPECT_THAT([&] { import_into(*service_, export_from(*other_)); },
              fails_with<std::runtime_error>("no room"));
  EXPECT_TRUE(export_from(*service_) == before);
}

TEST_F(SharingTest, AnImportedBinaryIsNeverHandedOutInPlaceOfOurOwn) {
  const v1::LockKernelResponse locked = lock(tune(job_request(2)).best().trial());
  const std::string swapped = rewritten(export_from(*service_), [](v1::ArchiveRecord& record) {
    if (record.has_bundle()) record.mutable_bundle()->mutable_bundle()->set_cubin("other code");
    if (!record.has_locked()) return;
    v1::Manifest& manifest = *record.mutable_locked()->mutable_bundle()->mutable_manifest();
    manifest.mutable_launches(0)->set_grid(0, 12345);
  });
  EXPECT_THAT([&] { import_into(*other_, swapped, /*trust=*/true, Callers::kAnyone); },
              fails_with<InputError>("over the network"));
  EXPECT_THAT(import_into(*other_, swapped, /*trust=*/false, Callers::kAnyone).warnings(),
              IsEmpty());
  // Passing through another database makes it no more trusted.
  import_into(*other_, export_from(*other_), /*trust=*/true);
  EXPECT_EQ(reproduce(*other_, locked.recipe()), files_of(locked.bundle()));
  EXPECT_EQ(files_of(fetch_other().bundle()), files_of(fetch().bundle()));
}

TEST_F(SharingTest, AnotherCompilersBinaryNeedsItsHashesOrTrust) {
  const v1::LockKernelResponse locked = lock(tune(job_request(2)).best().trial());
  other_machine_.nvrtc = "14.0";
  reopen_other();
  EXPECT_THAT([&] { reproduce(*other_, locked.recipe()); },
              fails_with<NotFoundError>("from NVRTC 13.0, and this is NVRTC 14.0"));

  const std::string archive = export_from(*service_);
  EXPECT_THAT(import_into(*other_, archive).warnings(), ElementsAre(HasSubstr("2 of the new")));
  EXPECT_EQ(reproduce(*other_, locked.recipe()), files_of(locked.bundle()));
  EXPECT_THAT([&] { fetch_other(); }, fails_with<NotFoundError>("was imported"));
  import_into(*other_, archive, /*trust=*/true);
  EXPECT_TRUE(fetch_other().result().stale());
  EXPECT_EQ(files_of(fetch_other().bundle()), files_of(locked.bundle()));
}

TEST_F(SharingTest, ALockedBundleOutlivesItsPlaceAndItsCompiler) {
  const int64_t trial = tune_with(R"("trials": 1, "keep": 1)").best().trial();
  const v1::LockKernelResponse locked = lock(trial);
  EXPECT_EQ(reproduce(*other_, locked.recipe()), files_of(locked.bundle()));
  EXPECT_THAT([&] { reproduce(*other_, locked.recipe(), matmul(64)); },
              fails_with<InputError>("not the locked ones"));

  tune_with(R"("trials": 3, "keep": 1)");
  std::vector<bool> kept;
  const v1::TopKResponse listed = top();
  for (const v1::Result& result : listed.results()) kept.push_back(result.bundle_kept());
  EXPECT_THAT(kept, ElementsAre(true, false, false, true));
  machine_.nvrtc = other_machine_.nvrtc = "14.0";
  service_ = open_service();
  reopen_other();
  EXPECT_EQ(files_of(fetch_trial(trial).bundle()), files_of(locked.bundle()));
  for (Service* service : {other_.get(), service_.get()}) {
    EXPECT_EQ(reproduce(*service, locked.recipe()), files_of(locked.bundle()));
  }
}

TEST_F(SharingTest, APlanCountsOnlyCurrentJobsWithTheSamePins) {
  const auto plan = [&](const std::string& fields) {
    return plan_job(service_->workshop(), request_for<v1::StartJobRequest>(matmul(), fields));
  };
  EXPECT_EQ(plan(R"("trials": 5)").remaining().trials(), 5);
  EXPECT_FALSE(std::filesystem::exists(database_));
  const v1::Job job = tune(job_request(3));
  EXPECT_EQ(plan(R"("trials": 5)").remaining().trials(), 2);
  EXPECT_FALSE(plan(R"("trials": 3)").has_remaining());
  EXPECT_EQ(plan(R"("trials": 3)").best().trial(), job.best().trial());
  EXPECT_TRUE(plan("").has_remaining());
  EXPECT_EQ(plan(R"("trials": 3, "options": {"unroll": 2})").remaining().trials(), 3);
  machine_.model = "model-2";
  service_ = open_service();
  EXPECT_EQ(plan(R"("trials": 3)").remaining().trials(), 3);
}

}  // namespace
}  // namespace tctune::server
