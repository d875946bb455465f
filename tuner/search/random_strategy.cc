#include "tuner/search/random.h"
#include "tuner/search/strategy.h"

namespace tctune::search {
namespace {

// Results change nothing here, so this only has to keep a large machine busy.
constexpr size_t kLookahead = 128;

class RandomStrategy : public Strategy {
 public:
  explicit RandomStrategy(uint64_t seed) : random_(seed) {}

  std::optional<Point> propose(Exploration& exploration) override {
    return exploration.take_any(
        [this](const Choice& choice) { return random_.one_of(choice.values); });
  }

  void hear(const Point& /*point*/, std::optional<double> /*time*/) override {}

  size_t lookahead() const override { return kLookahead; }

 private:
  Random random_;
};

}  // namespace

std::unique_ptr<Strategy> make_random_strategy(uint64_t seed) {
  return std::make_unique<RandomStrategy>(seed);
}

}  // namespace tctune::search
