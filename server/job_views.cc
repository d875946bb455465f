#include "server/job_views.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <limits>

#include "proto/error.h"
#include "server/job_admission.h"
#include "server/presenter.h"
#include "server/require_positive.h"

namespace tctune::server {
namespace {

constexpr int kDefaultPage = 50;
constexpr int kLargestPage = 500;
constexpr int kTrialsPerMessage = 256;
// A watcher hears of a running job at least this often, so that its clock moves.
constexpr double kWatchTickSeconds = 0.5;

std::optional<int64_t> parse_id(std::string_view text) {
  int64_t id = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), id);
  if (error != std::errc() || end != text.end() || id <= 0) return std::nullopt;
  return id;
}

template <typename Id>
[[noreturn]] void refuse_unknown_job(const Id& id) {
  throw NotFoundError(fmt::format("there is no job {}", id));
}

template <typename Request>
int page_size_of(const Request& request) {
  const int asked = request.has_page_size() ? request.page_size() : kDefaultPage;
  return std::min(require_positive("page_size", asked), kLargestPage);
}

// A token is the id of the last row of the page before.
int64_t parse_page_token(const std::string& token, int64_t before_first_page) {
  if (token.empty()) return before_first_page;
  if (const std::optional<int64_t> id = parse_id(token)) return *id;
  throw InputError(fmt::format("'{}' is not a page token", token));
}

// Gives a job's results its own names. The program is analysed at most once, when first needed.
class JobPresenter {
 public:
  explicit JobPresenter(Workshop& workshop) : workshop_(workshop) {}

  v1::Job job(db::Transaction& transaction, db::StoredJob stored) {
    if (stored.best) {
      *stored.job.mutable_best() =
          of(stored.job).result(workshop_, transaction, *std::move(stored.best));
    }
    for (v1::JobStage& stage : *stored.job.mutable_stages()) stage = of(stored.job).stage(stage);
    return std::move(stored.job);
  }

  v1::Trial trial(const v1::Job& job, v1::Trial trial) { return of(job).trial(std::move(trial)); }

 private:
  const Presenter& of(const v1::Job& job) {
    return presenter_ ? *presenter_ : presenter_.emplace(job.request().problem());
  }

  Workshop& workshop_;
  std::optional<Presenter> presenter_;
};

bool is_active(const v1::Job& job) {
  return job.state() == v1::JOB_STATE_QUEUED || job.state() == v1::JOB_STATE_RUNNING;
}

bool is_news(const v1::Job& job, const v1::Job& sent) {
  return job.state() != sent.state() || job.trials_run() != sent.trials_run() ||
         job.results_retimed() != sent.results_retimed() || job.activity() != sent.activity() ||
         job.wait_reason() != sent.wait_reason() ||
         !std::ranges::equal(job.users(), sent.users()) ||
         job.best().trial() != sent.best().trial() ||
         job.elapsed_seconds() >= sent.elapsed_seconds() + kWatchTickSeconds;
}

}  // namespace

int64_t job_id(const std::string& text) {
  if (text.empty()) throw InputError("the job's id is missing");
  if (const std::optional<int64_t> id = parse_id(text)) return *id;
  refuse_unknown_job(text);
}

v1::Job JobViews::get(int64_t id, const std::string& request_id) {
  db::Transaction transaction = database_with_job(id).read();
  return JobPresenter(workshop_).job(transaction, read(transaction, id, request_id));
}

void JobViews::watch(const v1::WatchJobRequest& request,
                     const std::function<void(const v1::WatchJobResponse&)>& send,
                     const std::stop_token& stop) {
  const int64_t id = job_id(request.job());
  db::Database& database = database_with_job(id);
  JobPresenter presenter(workshop_);
  int64_t last_trial = request.after_trial();
  const auto look = [&] {
    db::Transaction transaction = database.read();
    v1::WatchJobResponse step;
    *step.mutable_job() = presenter.job(transaction, read(transaction, id, request.request_id()));
    if (!request.has_after_trial()) return step;
    for (v1::Trial& trial : db::trials_of_job(transaction, id, last_trial, kTrialsPerMessage)) {
      *step.add_trials() = presenter.trial(step.job(), std::move(trial));
    }
    return step;
  };

  for (v1::Job sent; !stop.stop_requested();) {
    const uint64_t revision = queue_.revision();
    v1::WatchJobResponse step = look();
    if (step.job().state() == v1::JOB_STATE_ABANDONED) {
      // A server that is about to resume the job, or that abandoned it by shutting down, has more
      // to say than that.
      queue_.resume_abandoned();
      step = look();
      if (queue_.draining()) throw ShutdownError();
    }
    if (is_news(step.job(), sent) || !step.trials().empty()) {
      send(step);
      sent = step.job();
    }
    if (!step.trials().empty()) last_trial = step.trials().rbegin()->id();
    if (step.trials_size() == kTrialsPerMessage) continue;
    if (!is_active(step.job())) return;
    queue_.wait_for_change(revision, stop);
  }
  throw CancelledError();
}

v1::ListJobsResponse JobViews::list(const v1::ListJobsRequest& request) {
  const int size = page_size_of(request);
  const int64_t below = parse_page_token(request.page_token(), std::numeric_limits<int64_t>::max());
  if (!v1::JobState_IsValid(request.state())) {
    throw InputError(fmt::format("{} is not a state of a job", static_cast<int>(request.state())));
  }

  v1::ListJobsResponse response;
  db::Database* database = workshop_.existing_database();
  if (database == nullptr) return response;
  db::Transaction transaction = database->read();
  std::vector<db::StoredJob> page = db::list_jobs(transaction, queue_.owner(), below, size + 1,
                                                  {request.state(), request.user()});
  if (std::ssize(page) > size) {
    page.pop_back();
    response.set_next_page_token(page.back().job.job());
  }
  for (db::StoredJob& stored : page) {
    personalize(transaction, stored, "");
    stored.job.clear_stages();
    v1::Job& job = *response.add_jobs() =
        JobPresenter(workshop_).job(transaction, std::move(stored));
    job.mutable_request()->mutable_problem()->clear_source();
  }
  return response;
}

v1::ListTrialsResponse JobViews::list_trials(const v1::ListTrialsRequest& request) {
  const int64_t id = job_id(request.job());
  const int size = page_size_of(request);
  const int64_t after = parse_page_token(request.page_token(), 0);
  db::Transaction transaction = database_with_job(id).read();
  const v1::Job job = read(transaction, id, request.request_id()).job;

  v1::ListTrialsResponse response;
  std::vector<v1::Trial> page = db::trials_of_job(transaction, id, after, size + 1);
  if (std::ssize(page) > size) {
    page.pop_back();
    response.set_next_page_token(std::to_string(page.back().id()));
  }
  JobPresenter presenter(workshop_);
  for (v1::Trial& trial : page) *response.add_trials() = presenter.trial(job, std::move(trial));
  return response;
}

db::Database& JobViews::database_with_job(int64_t id) {
  db::Database* database = workshop_.existing_database();
  if (database == nullptr) refuse_unknown_job(id);
  return *database;
}

db::StoredJob JobViews::read(db::Transaction& transaction, int64_t id,
                             const std::string& request_id) {
  std::optional<db::StoredJob> stored = db::find_job(transaction, queue_.owner(), id);
  if (!stored) refuse_unknown_job(id);
  personalize(transaction, *stored, request_id);
  return *std::move(stored);
}

void JobViews::personalize(db::Transaction& transaction, db::StoredJob& stored,
                           const std::string& request_id) {
  queue_.annotate(stored);
  const std::optional<db::JobRequest> request =
      request_of(transaction, stored.id, caller_, request_id);
  if (!request) return;
  v1::Job& job = stored.job;
  job.set_request_id(request->request_id);
  if (!request->description) return;
  const v1::Job& own = *request->description;
  job.set_joined(true);
  *job.mutable_request()->mutable_problem() = own.request().problem();
  job.set_name(own.name());
  *job.mutable_warnings() = own.warnings();
  if (own.request().device() == job.request().device()) {
    job.mutable_device()->set_notice(own.device().notice());
  }
}

}  // namespace tctune::server
