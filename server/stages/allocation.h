#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "codegen/schedule/choice.h"

// Which mapping each stage of a program should have, and which stage the next trials should go to.
// It is arithmetic on times, and knows no program, database or device. Times are in microseconds.
namespace tctune::server {

// What is known of one distinct stage.
struct StageRecord {
  codegen::Point default_mapping;
  bool is_open = false;  // whether a search may yet find new mappings

  // From the trials of the stage alone, whoever ran them.
  std::optional<codegen::Point> winner;
  std::map<codegen::Point, double> alone_us;
  int trials = 0;
  int trials_since_gain = 0;

  // From the trials of the whole program, where the stage may find its inputs in a cache.
  std::map<codegen::Point, double> in_program_us;
  double roofline_us = 0;
};

// The time that a mapping has, or is expected to have, within the program.
std::optional<double> expected_us(const StageRecord& record, const codegen::Point& mapping);

class Allocation {
 public:
  // A level lists the record of each stage that it runs, and the default level comes first. Within
  // the program, a stage's winner may look slower by the share `noise` and keep its place.
  Allocation(const std::vector<StageRecord>& records, std::vector<std::vector<size_t>> levels,
             double noise);

  // The level that is expected to be fastest, or the first if none has a time.
  size_t leader() const { return leader_; }
  // With each stage's best mapping. Nothing while some stage has no time.
  std::optional<double> total_us(size_t level) const;
  std::vector<codegen::Point> mappings(size_t level) const;
  // False if its launches and the stages that it shares with the leader already take longer.
  bool could_lead(size_t level) const;

  // The open stage from whose next trial the program is expected to gain most.
  std::optional<size_t> most_promising() const;
  // How many more trials are worth running, if none of them gains anything.
  int trials_to_converge() const;

 private:
  struct Pick {
    codegen::Point mapping;
    std::optional<double> time_us;
  };

  static Pick pick(const StageRecord& record, double noise);
  double chance_of(size_t level) const;
  double time_at_stake_us(size_t stage) const;

  const std::vector<StageRecord>& records_;
  std::vector<std::vector<size_t>> levels_;
  std::vector<Pick> picks_;  // by stage
  size_t leader_ = 0;
  std::vector<double> chances_;  // by level
};

}  // namespace tctune::server
