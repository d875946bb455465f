#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "tuner/search/exploration.h"

namespace tctune::search {

// Decides what to try next, knowing only points and times. What it proposes depends on nothing but
// its seed and the calls made so far, in their order. For one thread.
class Strategy {
 public:
  virtual ~Strategy() = default;

  // Takes a point from the exploration, or nothing if none is left. Earlier proposals may still be
  // running, and one that turns out to repeat another's code never gets a result.
  virtual std::optional<Point> propose(Exploration& exploration) = 0;

  // A result, with no time if the candidate failed. The point may have come from elsewhere, such as
  // an earlier job, and may lie outside the space.
  virtual void hear(const Point& point, std::optional<double> time) = 0;

  // How many trials may be running, unheard, at once. The strategy sets this and not the machine,
  // so that a seed gives the same trials on any number of cores.
  virtual size_t lookahead() const = 0;
};

// "random", "genetic", or "auto" or "" for the best there is. Throws InputError for any other name.
std::unique_ptr<Strategy> make_strategy(std::string_view name, uint64_t seed);

// Gives each value of each choice an equal chance.
std::unique_ptr<Strategy> make_random_strategy(uint64_t seed);

// Breeds each proposal from the best points heard so far, with no generations to wait for.
std::unique_ptr<Strategy> make_genetic_strategy(uint64_t seed);

}  // namespace tctune::search
