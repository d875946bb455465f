#include "server/tuning_job.h"

#include <limits>

#include "server/carry_over.h"
#include "server/contests.h"
#include "server/job_search.h"
#include "server/stages/staged_program.h"
#include "server/stages/staged_tuning.h"
#include "server/verdicts.h"

namespace tctune::server {
namespace {

std::string explain_no_result(const RunningJob& job, db::Transaction& transaction) {
  for (const v1::Trial& trial :
       db::trials_of_job(transaction, job.origin().job, 0, std::numeric_limits<int>::max())) {
    if (trial.outcome() == v1::OUTCOME_OK) continue;  // a stage may be right where the whole is not
    return "no trial gave a right kernel; the first failed with: " + trial.reason();
  }
  if (!only_refreshes(job.request())) {
    return "every mapping has been tried before, and none gave a right kernel";
  }
  std::string explanation = job.request().options().ByteSizeLong() == 0
                                ? "no stored result can be built again"
                                : "no stored result agrees with the pinned options";
  for (const v1::Trial& trial :
       db::trials_of_ranking(transaction, job.origin().ranking, job.origin().toolchain)) {
    if (trial.outcome() == v1::OUTCOME_OK || !job.agrees_with_pins(trial.options())) continue;
    explanation = (refutes(trial.outcome()) ? "no stored result passed its check again: "
                                            : "no stored result could be timed again: ") +
                  trial.reason();
  }
  return explanation;
}

void finish(RunningJob& job) {
  job.inherit_best();
  job.update([&](db::Transaction& transaction) {
    const int64_t id = job.origin().job;
    if (job.read(transaction).best) {
      db::end_job(transaction, id, v1::JOB_STATE_SUCCEEDED);
    } else {
      db::end_job(transaction, id, v1::JOB_STATE_FAILED, explain_no_result(job, transaction));
    }
  });
}

}  // namespace

void run_job(RunningJob& job) {
  retime_stale_results(job);  // first, so that the stored winner is the one to beat
  measure_best_estimates(job);
  std::optional<StagedProgram> staged;
  if (only_refreshes(job.request())) {
    time_default_mapping(job);
  } else {
    staged =
        cut_into_stages(job.program(), job.target(), job.request().options(), job.many_stages());
  }
  if (staged) {
    tune_by_stages(job, *staged);
  } else {
    run_search(job);  // with no budget, it still checks the winner in full
    rank_finalists(job);
  }
  finish(job);
}

}  // namespace tctune::server
