#include "server/verdicts.h"

#include <map>
#include <set>
#include <string>

#include "db/locks.h"

namespace tctune::server {

search::Trial spare_proven(const RunningJob& job, search::Trial trial) {
  if (!trial.presumed) return trial;
  db::Transaction transaction = job.workshop().database().read();
  if (db::is_proven(transaction, job.program().key, job.target().name(), trial.source_hash)) {
    trial.outcome = v1::OUTCOME_TIMEOUT;
  }
  return trial;
}

std::vector<v1::Trial> settled_trials(const RunningJob& job, db::Transaction& transaction) {
  const db::TrialOrigin& origin = job.origin();
  std::vector<v1::Trial> trials =
      db::trials_of_ranking(transaction, origin.ranking, origin.toolchain);
  const auto has_verdict = [](const v1::Trial& trial) {
    return trial.outcome() == v1::OUTCOME_OK || refutes(trial.outcome());
  };
  std::set<std::string> judged;
  std::map<std::string, int> attempts;
  for (const v1::Trial& trial : trials) {
    if (has_verdict(trial)) judged.insert(trial.source_hash());
    ++attempts[trial.source_hash()];
  }
  std::erase_if(trials, [&](const v1::Trial& trial) {
    const std::string& source = trial.source_hash();
    if (has_verdict(trial) || source.empty()) return false;
    if (judged.contains(source)) return true;  // the verdict speaks for it
    if (trial.job() == std::to_string(origin.job)) return false;
    return trial.is_default() || attempts[source] == 1;
  });
  return trials;
}

}  // namespace tctune::server
