#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "server/running_job.h"
#include "server/stages/allocation.h"
#include "server/stages/staged_program.h"

namespace tctune::server {

// What the database holds on the stages of a job's program, under the job's own conditions of
// timing. A job decides from this alone, so one that is resumed carries on where it was.
class StageLedger {
 public:
  // Both must outlive it.
  StageLedger(const RunningJob& job, const StagedProgram& staged, db::Transaction& transaction);

  // Reads what has changed, through this job or any other.
  void refresh(db::Transaction& transaction);

  const StageRecord& record(size_t stage) const { return records_[stage]; }
  // It lasts until the ledger next changes.
  Allocation allocation() const;

  // Whether the whole program has been tried with these complete options, or at this level.
  bool has_tried(const v1::Options& options) const;
  bool has_tried(const Level& level) const { return tried_levels_.contains(&level); }
  // What the launches of the job's best result take together, if they were timed.
  std::optional<double> best_total_us() const;

  // The job's own trials of a stage's problem.
  int trials_run(size_t stage) const;
  // Whether the winner of the stage's own problem has had only a sample of its blocks checked.
  bool is_only_sampled(size_t stage) const { return sources_[stage].is_only_sampled; }

  void count_trial(size_t stage) { ++trials_run_[staged_.stages[stage].key]; }
  void close(size_t stage) { records_[stage].is_open = false; }

  // Job.stages, in the form in which they are stored.
  std::vector<v1::JobStage> rows() const;

 private:
  // Where a stage's results come from.
  struct Sources {
    std::vector<std::string> keys;   // of its own problem, and then of any that spell it otherwise
    std::vector<int64_t> revisions;  // of those, as last read
    std::set<codegen::Point> found_by_others;
    bool is_only_sampled = false;
  };

  // One occurrence in a trial of the whole program.
  struct Part {
    codegen::Point mapping;
    double time_us = 0;  // 0 if the trial does not say
    double roofline_us = 0;
  };

  bool is_comparable(const db::Ranking& ranking) const;
  std::vector<std::string> keys_of(db::Transaction& transaction, const DistinctStage& stage) const;
  void read_stage(db::Transaction& transaction, size_t stage);
  void read_ranking(db::Transaction& transaction, const db::Ranking& ranking, size_t stage);
  void read_whole_program(db::Transaction& transaction);
  void note_parts(const Level& level, const v1::Trial& trial);
  static std::vector<Part> parts_of(const Level& level, const v1::Trial& trial);

  const RunningJob& job_;
  const StagedProgram& staged_;
  const db::Ranking ranking_;  // of the whole program
  std::vector<StageRecord> records_;
  std::vector<Sources> sources_;
  std::map<std::string, int> trials_run_;  // by problem
  std::optional<int64_t> revision_;        // of the whole program
  std::set<std::string> tried_;            // options, serialized
  std::set<const Level*> tried_levels_;
  const Level* best_level_ = nullptr;
  std::vector<Part> best_parts_;
};

}  // namespace tctune::server
