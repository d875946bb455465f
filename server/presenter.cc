#include "server/presenter.h"

#include <algorithm>
#include <map>
#include <set>

#include "codegen/generate.h"

namespace tctune::server {
namespace {

void rename_counters(const std::map<std::string, std::string>& names, v1::Counters& counters) {
  google::protobuf::Map<std::string, int64_t> renamed;
  for (const auto& [tensor, sectors] : counters.tensor_sectors()) {
    const auto name = names.find(tensor);
    renamed[name == names.end() ? tensor : name->second] += sectors;
  }
  counters.mutable_tensor_sectors()->swap(renamed);
}

// Where stages are checked one by one, the warning has "of tmp12 in stages[3]".
void rename_in_warning(const lang::Program& program, v1::Check& check) {
  const std::string& warning = check.warning();
  const size_t end = warning.find(" in stages[");
  if (end == std::string::npos || end == 0) return;
  const size_t begin = warning.rfind(' ', end - 1) + 1;
  const auto tensor = std::ranges::find(program.tensors, warning.substr(begin, end - begin),
                                        &lang::Tensor::canonical_name);
  if (tensor == program.tensors.end()) return;
  check.mutable_warning()->replace(begin, end - begin, "'" + tensor->name + "'");
}

// One that has not met the winner in rounds is tied unless its whole interval lies above the
// winner's.
bool is_tied(const db::StoredTrial& result, const db::StoredTrial& winner) {
  const v1::Timing& timing = result.trial.profile().timing();
  if (timing.kind() != v1::TIMING_KIND_MEASURED ||
      result.trial.artifact() == winner.trial.artifact()) {
    return false;
  }
  if (result.standing != db::Standing::kUnplaced) return result.standing == db::Standing::kTied;
  return timing.low_us() <= winner.trial.profile().timing().high_us();
}

}  // namespace

v1::Numerics numerics_of(const lang::Program& program) {
  switch (program.numerics) {
    case lang::Numerics::kTf32:
      return v1::NUMERICS_TF32;
    case lang::Numerics::kFast:
      return v1::NUMERICS_FAST;
    case lang::Numerics::kStrict:
      break;
  }
  return v1::NUMERICS_STRICT;
}

Yardstick yardstick_of(db::Transaction& transaction, const RatedRanking& rated) {
  Yardstick yardstick = {.default_us = db::default_time_us(transaction, rated.ranking),
                         .stale_reasons = rated.stale_reasons};
  for (db::StoredTrial& best : db::best_results(transaction, rated.ranking.id, 1)) {
    yardstick.winner = std::move(best);
  }
  return yardstick;
}

Presenter::Presenter(const v1::Problem& problem)
    : problem_(problem), program_(lang::analyze(problem)), costs_(lang::costs_of(program_)) {}

v1::Bundle Presenter::bundle(v1::Bundle canonical) const {
  v1::Manifest& manifest = *canonical.mutable_manifest();
  codegen::apply_user_names(program_, manifest);
  if (manifest.has_check()) rename_in_warning(program_, *manifest.mutable_check());
  manifest.set_name(program_.name);
  *manifest.mutable_problem() = problem_;
  return canonical;
}

v1::Trial Presenter::trial(v1::Trial canonical) const {
  // A stage may stand in many places, with other tensors in each.
  if (canonical.tensors().empty() || !canonical.stage().empty()) return canonical;
  if (canonical.has_check()) rename_in_warning(program_, *canonical.mutable_check());
  v1::Manifest plan;
  *plan.mutable_tensors() = canonical.tensors();
  plan.mutable_launches()->Swap(canonical.mutable_launches());
  codegen::apply_user_names(program_, plan);

  if (canonical.has_profile()) {
    std::map<std::string, std::string> names;
    for (int i = 0; i < plan.tensors_size(); ++i) {
      names[canonical.tensors(i).name()] = plan.tensors(i).name();
    }
    for (v1::LaunchProfile& launch : *canonical.mutable_profile()->mutable_launches()) {
      if (launch.has_counters()) rename_counters(names, *launch.mutable_counters());
    }
  }
  canonical.mutable_tensors()->Swap(plan.mutable_tensors());
  canonical.mutable_launches()->Swap(plan.mutable_launches());
  return canonical;
}

// An import may have brought names and positions that the program does not have.
v1::JobStage Presenter::stage(const v1::JobStage& stored) const {
  v1::JobStage stage = stored;
  for (std::string& name : *stage.mutable_tensors()) {
    const auto tensor = std::ranges::find(program_.tensors, name, &lang::Tensor::canonical_name);
    if (tensor != program_.tensors.end()) name = tensor->name;
  }
  std::set<int> lines;
  for (const int position : stored.lines()) {
    if (position >= 0 && position < std::ssize(program_.statements)) {
      lines.insert(program_.statements[position].line);
    }
  }
  stage.mutable_lines()->Assign(lines.begin(), lines.end());
  return stage;
}

v1::Result Presenter::result(db::StoredTrial stored, int rank, const Yardstick& yardstick) const {
  v1::Result result;
  result.set_tied(yardstick.winner && is_tied(stored, *yardstick.winner));
  result.set_interleaved(stored.standing == db::Standing::kTied ||
                         stored.standing == db::Standing::kBeaten);
  result.set_stale(!yardstick.stale_reasons.empty());
  for (const std::string& reason : yardstick.stale_reasons) result.add_stale_reasons(reason);
  v1::Trial named = trial(std::move(stored.trial));
  result.mutable_options()->Swap(named.mutable_options());
  result.mutable_launches()->Swap(named.mutable_launches());
  result.mutable_timing()->Swap(named.mutable_profile()->mutable_timing());
  result.mutable_launch_profiles()->Swap(named.mutable_profile()->mutable_launches());
  result.mutable_check()->Swap(named.mutable_check());
  result.mutable_resources()->Swap(named.mutable_resources());
  result.set_rank(rank);
  result.set_bundle_kept(stored.bundle_kept);
  result.set_trial(named.id());
  result.set_job(named.job());
  result.set_artifact(named.artifact());
  if (const double time_us = result.timing().median_us(); time_us > 0) {
    result.set_gain(yardstick.default_us.value_or(0) / time_us);
  }
  add_rates(result);
  return result;
}

v1::Result Presenter::result(Workshop& workshop, db::Transaction& transaction,
                             db::StoredTrial stored) const {
  const int rank = db::rank_of(transaction, stored.trial.id());
  const RatedRanking rated = rate_ranking(workshop, transaction, stored.ranking);
  return result(std::move(stored), rank, yardstick_of(transaction, rated));
}

v1::Result Presenter::unranked_result(const v1::Manifest& manifest) const {
  v1::Result result;
  *result.mutable_options() = manifest.options();
  *result.mutable_launches() = manifest.launches();
  *result.mutable_timing() = manifest.timing();
  *result.mutable_check() = manifest.check();
  *result.mutable_resources() = manifest.resources();
  result.set_artifact(manifest.artifact());
  add_rates(result);
  return result;
}

void Presenter::add_rates(v1::Result& result) const {
  const double time_us = result.timing().median_us();
  if (time_us <= 0) return;
  result.set_gflops(static_cast<double>(costs_.flops) / time_us / 1e3);
  result.set_gigabytes_per_second(static_cast<double>(costs_.min_bytes) / time_us / 1e3);
}

}  // namespace tctune::server
