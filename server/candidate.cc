#include "server/candidate.h"

#include "codegen/lang/front_end.h"
#include "codegen/schedule/mapping_space.h"
#include "proto/digest.h"
#include "proto/error.h"
#include "tuner/search/exploration.h"

namespace tctune::server {
namespace {

constexpr size_t kMostReasonBytes = 8192;

Candidate generate_candidate(const lang::Program& program, const v1::Target& target,
                             const v1::Options& options) {
  Candidate candidate;
  codegen::Generated generated;
  {
    const PhaseTimer timer(candidate.trial.phases, "generate");
    generated = codegen::generate(program, target, options);
  }
  candidate.results = std::move(generated.results);
  candidate.trial.options = generated.manifest.options();
  candidate.trial.source_hash = sha256_hex(generated.source);
  candidate.trial.bundle.set_source(std::move(generated.source));
  *candidate.trial.bundle.mutable_manifest() = std::move(generated.manifest);
  return candidate;
}

}  // namespace

std::optional<Candidate> rebuild_mapping(const lang::Program& program, const v1::Target& target,
                                         const v1::Options& options) {
  try {
    return generate_candidate(program, target, options);
  } catch (const InputError&) {
    return adapt_mapping(program, target, options);
  }
}

std::optional<Candidate> adapt_mapping(const lang::Program& program, const v1::Target& target,
                                       const v1::Options& options) {
  try {
    const codegen::Point point = codegen::MappingSpace(program, target, {})
                                     .choose(search::following(codegen::to_point(options)));
    return generate_candidate(program, target, codegen::to_options(point));
  } catch (const InputError&) {
    return std::nullopt;
  }
}

bool compile_candidate(Workshop& workshop, const v1::Problem& problem, Candidate& candidate,
                       const std::stop_token& stop) {
  search::Trial& trial = candidate.trial;
  if (!trial.bundle.ptx().empty()) return true;
  const PhaseTimer timer(trial.phases, "compile");
  compile::Compilation compilation =
      workshop.compiler().compile(std::exchange(trial.bundle, {}), problem.numerics(), stop);
  if (compilation.ok()) {
    trial.bundle = std::move(compilation.bundle);
    return true;
  }
  trial.outcome = compilation.outcome;
  trial.reason = std::move(compilation.reason);
  return false;
}

void evaluate_candidate(measure::Device& device, const v1::Problem& problem,
                        measure::Thoroughness thoroughness, Candidate& candidate,
                        const std::stop_token& stop) {
  search::Trial& trial = candidate.trial;
  const int64_t asked_us = wall_clock_us();
  const measure::Evaluation evaluation =
      device.evaluate({problem, trial.bundle, candidate.results, thoroughness}, stop);
  append_evaluation(trial.phases, evaluation.phases, asked_us);
  trial.outcome = evaluation.outcome;
  trial.reason = evaluation.reason;
  trial.presumed = evaluation.presumed;
  trial.check = *trial.bundle.mutable_manifest()->mutable_check() = evaluation.check;
  trial.timing = *trial.bundle.mutable_manifest()->mutable_timing() = evaluation.profile.timing();
  trial.profile = evaluation.profile;
}

v1::Trial to_record(const search::Trial& trial) {
  const v1::Manifest& manifest = trial.bundle.manifest();
  v1::Trial record;
  *record.mutable_options() = trial.options;
  record.set_outcome(trial.outcome);
  // A compiler's log may be long and need not be UTF-8.
  record.set_reason(lang::decode_source(trial.reason.substr(0, kMostReasonBytes)));
  record.set_presumed(trial.presumed);
  record.set_source_hash(trial.source_hash);
  record.set_artifact(manifest.artifact());
  *record.mutable_tensors() = manifest.tensors();
  *record.mutable_launches() = manifest.launches();
  *record.mutable_resources() = manifest.resources();
  if (!trial.is_recheck) {
    record.mutable_phases()->Assign(trial.phases.begin(), trial.phases.end());
  } else if (!trial.phases.empty()) {
    *record.add_phases() = spanning(trial.phases, kFullCheckPhase);
  }
  if (trial.outcome == v1::OUTCOME_OK) {
    *record.mutable_profile() = trial.profile;
    *record.mutable_profile()->mutable_timing() = trial.timing;
    *record.mutable_check() = trial.check;
  }
  return record;
}

}  // namespace tctune::server
