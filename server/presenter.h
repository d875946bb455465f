#pragma once

#include "codegen/lang/front_end.h"
#include "db/trials.h"
#include "tctune/v1/result.pb.h"

namespace tctune::server {

v1::Numerics numerics_of(const lang::Program& program);

// A caller's problem, checked. Whatever is generated or stored has canonical names, and passes
// through here on its way out to get the caller's.
class Presenter {
 public:
  // Throws InputError.
  explicit Presenter(const v1::Problem& problem);

  const lang::Program& program() const { return program_; }
  const lang::Costs& costs() const { return costs_; }

  v1::Bundle bundle(v1::Bundle canonical) const;
  v1::Trial trial(v1::Trial canonical) const;

  v1::Result result(db::StoredTrial stored, int rank, std::optional<double> default_us) const;
  // Looks up the rank and the default mapping's time.
  v1::Result result(db::Transaction& transaction, db::StoredTrial stored) const;

 private:
  v1::Problem problem_;
  lang::Program program_;
  lang::Costs costs_;
};

}  // namespace tctune::server
