#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/lang/program.h"
#include "proto/phases.h"
#include "tctune/v1/bundle.pb.h"
#include "tctune/v1/target.pb.h"
#include "tuner/search/strategy.h"

namespace tctune::compile {
class Compiler;
}
namespace tctune::measure {
class Device;
}

// The loop in which a space, a strategy, a compiler and a device meet.
namespace tctune::search {

// Tuning ends at whichever limit comes first. Zero means no limit of that kind.
struct Budget {
  int trials = 0;
  // No trial starts after this, except the first. The winner's full check comes on top.
  std::chrono::milliseconds time{0};
  // Nothing is left, as for a job resumed after its last trial. Only the winner's check runs.
  bool spent = false;
  // Also end once the strategy expects to gain nothing more.
  bool until_converged = false;
};

// A stored trial of the same problem on the same device, by the same generator version.
struct EarlierTrial {
  v1::Options options;
  v1::Outcome outcome = v1::OUTCOME_UNSPECIFIED;
  double time_us = 0;       // if the outcome is ok
  std::string source_hash;  // as in Trial
  v1::Coverage coverage = v1::COVERAGE_UNSPECIFIED;
};

struct TuningRequest {
  lang::Program program;
  v1::Problem problem;  // what `program` was made from
  v1::Options pinned;
  Budget budget;
  uint64_t seed = 0;
  std::string strategy;  // "auto", "random" or "genetic"; empty is "auto"
  // Never repeated. Those that break the pins neither guide the search nor count as its winner.
  std::vector<EarlierTrial> earlier;
  // Tried after the default mapping, each moved to the nearest point that this problem offers.
  std::vector<v1::Options> seeds;
  // Of the same or a like program, at other sizes or on other devices, the most closely related
  // first. Stored estimates of this very problem make a good one.
  std::vector<History> histories;
  // The emulator for the same target, when the device is a GPU and there are kCoresForEstimates.
  // Its estimates of promising mappings guide the search. They are never trials, and if it fails
  // the search goes on without it.
  measure::Device* estimator = nullptr;
  // After this, no more candidates go to the device. Those that are there end and are reported. If
  // that leaves any of the budget unspent, the tuning ends as stopped.
  std::stop_token drain;
  // False for a search that another will continue.
  bool checks_winner = true;
};

// With fewer cores than this none is idle, so estimates would only delay the trials.
inline constexpr int kCoresForEstimates = 8;

struct Trial {
  v1::Options options;  // complete, unless the mapping could not be completed
  v1::Outcome outcome = v1::OUTCOME_UNSPECIFIED;
  std::string reason;       // why the outcome is not ok
  std::string source_hash;  // the SHA-256 of the CUDA source; empty if none could be generated
  // Under the program's canonical names. Empty unless it compiled. If the outcome is ok, its
  // manifest holds the timing and the check.
  v1::Bundle bundle;
  v1::Timing timing;  // these three are set if the outcome is ok
  v1::Check check;
  v1::Profile profile;
  bool presumed = false;    // as in measure::Evaluation
  bool is_default = false;  // the mapping that `compile` gives for the same pins
  // Not a new trial: it replaces the new or earlier one with the same options and source hash,
  // which was the best and has now been checked in full. Its outcome may no longer be ok.
  bool is_recheck = false;
  // How far this call of tune() has come towards the nearest of its limits, convergence included.
  // From 0 to 1, and it never falls.
  double progress = 0;
  Phases phases;  // as in v1::Trial
};

// Called on the thread that called tune(), one trial at a time. An exception ends the tuning.
using TrialCallback = std::function<void(const Trial&)>;

enum class Ending : uint8_t { kTrialsSpent, kTimeSpent, kExhausted, kConverged, kStopped };

struct TuningSummary {
  int trials_run = 0;  // rechecks do not count
  Ending ending = Ending::kTrialsSpent;
};

// Throws InputError for an unknown strategy, and for pins that are malformed or that no mapping on
// the target can satisfy. It compiles nothing, so call it before a job is stored.
void check_request(const lang::Program& program, const v1::Target& target,
                   const v1::Options& pinned, std::string_view strategy);

// Tunes for the device's target: the default mapping first, then the seeds, then what the strategy
// proposes. A mapping whose source has been seen costs no trial. Given the same request and the
// same times, one machine runs the same trials in the same order. At the end, a winner that was
// only sampled is checked in full where the device can afford that, and the next best too if it
// fails. Returns within a second of `stop`, dropping unfinished trials. Throws as check_request
// does, and passes on any failure that is not a candidate's. A device of several machines gets
// enough trials at once to keep them all busy, and each is reported as it ends.
TuningSummary tune(const TuningRequest& request, compile::Compiler& compiler,
                   measure::Device& device, const std::stop_token& stop,
                   const TrialCallback& on_trial);

}  // namespace tctune::search
