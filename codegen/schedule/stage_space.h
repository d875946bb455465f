#pragma once

#include "codegen/schedule/schedule.h"

namespace tctune::codegen {

// A stage as loops, with what was asked of its launch.
struct ScheduledStage {
  LoopNest nest;
  std::optional<ir::Dimensions> grid;
  std::optional<ir::Dimensions> block;
  int64_t min_blocks = 0;
};

// The mappings of one stage that agree with its pins.
class StageSpace {
 public:
  // Throws InfeasibleError if there is none.
  StageSpace(Stage stage, const Machine& machine, Point pins);

  const Stage& stage() const { return stage_; }
  // Adds the choices to `point`, with `prefix` before their names.
  void choose(const std::string& prefix, const Chooser& chooser, Point& point) const;
  // The default mapping, with no prefix.
  const Point& default_point() const { return offers_[0].default_point; }
  ScheduledStage build_default() const;

 private:
  struct Offer {
    std::shared_ptr<const Schedule> schedule;
    Point default_point;
  };

  Point walk(const Schedule& schedule, const std::string& prefix, const Chooser& chooser) const;
  Point nearest_to_default(const Schedule& schedule) const;

  Stage stage_;
  Point pins_;
  std::vector<Offer> offers_;  // the default first
};

}  // namespace tctune::codegen
