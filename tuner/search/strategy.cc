#include "tuner/search/strategy.h"

#include "proto/error.h"

namespace tctune::search {

std::unique_ptr<Strategy> make_strategy(std::string_view name, uint64_t seed) {
  if (name == "random") return make_random_strategy(seed);
  if (name == "genetic") return make_genetic_strategy(seed);
  if (name == "auto" || name.empty()) return make_model_strategy(seed);
  throw InputError("unknown strategy '" + std::string(name) +
                   "'; the strategies are auto, random and genetic");
}

}  // namespace tctune::search
