#pragma once

#include <memory>

#include "codegen/lang/program.h"
#include "codegen/schedule/choice.h"
#include "tctune/v1/options.pb.h"
#include "tctune/v1/target.pb.h"

namespace tctune::codegen {

// The mappings of one program on one target that agree with the pinned options. Thread-safe.
class MappingSpace {
 public:
  // Throws InputError if the pins are malformed or do not apply to the program.
  MappingSpace(const lang::Program& program, const v1::Target& target, const v1::Options& pinned);

  // Asks `chooser` for each choice that is not pinned. Throws InfeasibleError if the choices made
  // cannot be completed around the pins.
  Point choose(const Chooser& chooser) const;

  // The point that takes every preferred value, or departs from them as little as the pins allow.
  Point default_point() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

// A point and its options say the same thing. The point is the form for a search.
v1::Options to_options(const Point& point);
Point to_point(const v1::Options& options);

}  // namespace tctune::codegen
