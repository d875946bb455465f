#include "server/presenter.h"

#include <map>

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

Presenter::Presenter(const v1::Problem& problem)
    : problem_(problem), program_(lang::analyze(problem)), costs_(lang::costs_of(program_)) {}

v1::Bundle Presenter::bundle(v1::Bundle canonical) const {
  v1::Manifest& manifest = *canonical.mutable_manifest();
  codegen::apply_user_names(program_, manifest);
  manifest.set_name(program_.name);
  *manifest.mutable_problem() = problem_;
  return canonical;
}

v1::Trial Presenter::trial(v1::Trial canonical) const {
  if (canonical.tensors().empty()) return canonical;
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

v1::Result Presenter::result(db::StoredTrial stored, int rank,
                             std::optional<double> default_us) const {
  v1::Trial named = trial(std::move(stored.trial));
  v1::Result result;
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
    result.set_gain(default_us.value_or(0) / time_us);
    result.set_gflops(static_cast<double>(costs_.flops) / time_us / 1e3);
    result.set_gigabytes_per_second(static_cast<double>(costs_.min_bytes) / time_us / 1e3);
  }
  return result;
}

v1::Result Presenter::result(db::Transaction& transaction, db::StoredTrial stored) const {
  const int rank = db::rank_of(transaction, stored.trial.id());
  const db::Ranking ranking = db::get_ranking(transaction, stored.ranking);
  return result(std::move(stored), rank, db::default_time_us(transaction, ranking));
}

}  // namespace tctune::server
