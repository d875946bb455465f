#pragma once

#include "codegen/lang/front_end.h"
#include "db/trials.h"
#include "server/staleness.h"
#include "tctune/v1/job.pb.h"
#include "tctune/v1/result.pb.h"

namespace tctune::server {

v1::Numerics numerics_of(const lang::Program& program);

// What the results of one ranking are held against.
struct Yardstick {
  std::optional<double> default_us;
  std::optional<db::StoredTrial> winner;
  std::vector<std::string> stale_reasons;
};

Yardstick yardstick_of(db::Transaction& transaction, const RatedRanking& rated);

// A caller's problem, checked. Whatever is generated or stored has canonical names, and passes
// through here on its way out to get the caller's.
class Presenter {
 public:
  // Throws InputError.
  explicit Presenter(const v1::Problem& problem);

  const v1::Problem& problem() const { return problem_; }
  const lang::Program& program() const { return program_; }
  const lang::Costs& costs() const { return costs_; }

  v1::Bundle bundle(v1::Bundle canonical) const;
  v1::Trial trial(v1::Trial canonical) const;
  v1::JobStage stage(const v1::JobStage& stored) const;

  v1::Result result(db::StoredTrial stored, int rank, const Yardstick& yardstick) const;
  // Looks up its yardstick, and its rank in its own ranking.
  v1::Result result(Workshop& workshop, db::Transaction& transaction, db::StoredTrial stored) const;
  // Of a checked bundle that is no trial, and that already has the caller's names.
  v1::Result unranked_result(const v1::Manifest& manifest) const;

 private:
  void add_rates(v1::Result& result) const;

  v1::Problem problem_;
  lang::Program program_;
  lang::Costs costs_;
};

}  // namespace tctune::server
