#include "tuner/search/strategy.h"

#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "proto/error.h"

namespace tctune::search {
namespace {

using Values = std::vector<int64_t>;

// Builds a point by asking a chooser.
struct Walk {
  const Chooser& chooser;
  Point point;

  int64_t pick(const std::string& name, const Values& values, bool ordered = true) {
    return point[name] = chooser({name, values, values.front(), ordered});
  }
};

// Kind 0 has 3 points, kind 1 has 1 + 2 + 3, and kind 2 is a dead end.
Point small_space(const Chooser& chooser) {
  Walk walk{chooser};
  const int64_t kind = walk.pick("kind", {0, 1, 2}, false);
  const int64_t tile = walk.pick("tile", {1, 2, 4});
  if (kind == 2) throw InfeasibleError("a dead end");
  Values parts = {1, 2, 4};
  std::erase_if(parts, [&](int64_t part) { return part > tile; });
  if (kind == 1) walk.pick("part", parts);
  return walk.point;
}

// About 300,000 points, with one basin in the second kind and failures where the tiles are large.
Point large_space(const Chooser& chooser) {
  Walk walk{chooser};
  const int64_t kind = walk.pick("kind", {0, 1}, false);
  for (const char* name : {"a", "b", "c", "d", "e"}) walk.pick(name, {1, 2, 4, 8, 16, 32, 64, 128});
  if (kind == 1) walk.pick("depth", {1, 2, 3, 4, 5, 6, 7, 8});
  return walk.point;
}

std::optional<double> time_of(const Point& point) {
  if (point.at("a") * point.at("b") > 2048) return std::nullopt;
  const auto miss = [&](const char* name, double best) {
    return std::abs(std::log2(point.at(name) / best));
  };
  const double tiles = miss("a", 32) + miss("b", 16) + miss("c", 4) + miss("d", 8) + miss("e", 2);
  return 1 + 0.1 * tiles + (point.at("kind") == 1 ? 0.1 * miss("depth", 3) : 0.4);
}

// Keeps as many trials running as the strategy allows, as the tuning loop does.
std::vector<Point> run(Strategy& strategy, size_t trials) {
  Exploration exploration(large_space);
  std::vector<Point> tried;
  for (size_t heard = 0; heard < trials; ++heard) {
    while (tried.size() < std::min(trials, heard + strategy.lookahead())) {
      tried.push_back(strategy.propose(exploration).value_or(Point()));
    }
    strategy.hear(tried[heard], time_of(tried[heard]));
  }
  return tried;
}

// The mean over seeds of the best time found, where the optimum is 1.
double mean_best(std::string_view name, size_t trials) {
  constexpr int kSeeds = 20;
  double sum = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    double best = INFINITY;
    for (const Point& point : run(*make_strategy(name, seed), trials))
      best = std::min(best, time_of(point).value_or(best));
    sum += best;
  }
  return sum / kSeeds;
}

TEST(Follow, TakesTheNearestValueOrThePreferredOne) {
  const std::string name = "tile";
  const Values values = {0, 8, 32, 64};
  const auto followed = [&](int64_t value, bool ordered) {
    return follow({{name, value}}, {name, values, 8, ordered});
  };
  EXPECT_EQ(followed(32, true), 32);
  EXPECT_EQ(followed(48, true), 64);
  EXPECT_EQ(followed(40, true), 32);
  EXPECT_EQ(followed(3, true), 0);
  EXPECT_EQ(followed(-5, true), 0);
  EXPECT_EQ(followed(500, true), 64);
  EXPECT_EQ(followed(64, false), 64);
  EXPECT_EQ(followed(48, false), 8);
  EXPECT_EQ(follow({{"other", 64}}, {name, values, 8, true}), 8);
}

TEST(Exploration, HandsOutEachPointOnce) {
  Exploration exploration(small_space);
  const Point point = {{"kind", 1}, {"tile", 2}, {"part", 2}};
  const Chooser chooser = following({{"kind", 1}, {"tile", 2}, {"part", 4}});
  EXPECT_EQ(exploration.preview(chooser), point);
  EXPECT_EQ(exploration.take(chooser), point);
  EXPECT_EQ(exploration.take(chooser), std::nullopt);
  EXPECT_EQ(exploration.take(following({{"kind", 2}})), std::nullopt);
  EXPECT_EQ(exploration.take_any(chooser), (Point{{"kind", 1}, {"tile", 2}, {"part", 1}}));
}

TEST(Exploration, MarksOnlyPointsThatTheSpaceHolds) {
  Exploration exploration(small_space);
  exploration.mark_taken({{"kind", 0}, {"tile", 3}});
  exploration.mark_taken({{"kind", 0}, {"tile", 1}});
  EXPECT_NE(exploration.take(following({{"kind", 0}, {"tile", 3}})), std::nullopt);
  EXPECT_EQ(exploration.take(following({{"kind", 0}, {"tile", 1}})), std::nullopt);
}

TEST(Exploration, EndsOnASpaceWithNoChoicesOrOnlyDeadEnds) {
  Exploration single([](const Chooser&) { return Point{{"pinned", 1}}; });
  EXPECT_NE(single.take_any(following({})), std::nullopt);
  EXPECT_EQ(single.take_any(following({})), std::nullopt);
  Exploration hopeless([](const Chooser& chooser) -> Point {
    large_space(chooser);
    throw InfeasibleError("a dead end");
  });
  EXPECT_EQ(hopeless.take_any(following({})), std::nullopt);
}

class EachStrategy : public ::testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Strategies, EachStrategy, ::testing::Values("random", "genetic"));

TEST_P(EachStrategy, VisitsAllOfASmallSpaceAndEnds) {
  Exploration exploration(small_space);
  const std::unique_ptr<Strategy> strategy = make_strategy(GetParam(), 1);
  // Results from elsewhere, so that the genetic strategy breeds from the start.
  for (int earlier = 0; earlier < 20; ++earlier)
    strategy->hear({{"kind", 7}, {"tile", earlier}}, 5);
  std::set<Point> seen;
  while (const std::optional<Point> point = strategy->propose(exploration)) {
    ASSERT_TRUE(seen.insert(*point).second);
    strategy->hear(*point, point->at("tile"));
  }
  EXPECT_EQ(seen.size(), 9);
}

TEST_P(EachStrategy, FollowsItsSeedAndRepeatsNothing) {
  const std::vector<Point> tried = run(*make_strategy(GetParam(), 5), 300);
  EXPECT_EQ(tried, run(*make_strategy(GetParam(), 5), 300));
  EXPECT_NE(tried, run(*make_strategy(GetParam(), 6), 300));
  EXPECT_EQ(std::set(tried.begin(), tried.end()).size(), tried.size());
}

TEST_P(EachStrategy, GoesOnWhenEverythingFails) {
  Exploration exploration(large_space);
  const std::unique_ptr<Strategy> strategy = make_strategy(GetParam(), 1);
  for (int trial = 0; trial < 40; ++trial) {
    const Point point = strategy->propose(exploration).value_or(Point());
    ASSERT_FALSE(point.empty());
    strategy->hear(point, std::nullopt);
  }
}

TEST(GeneticStrategy, BeatsRandomSearchAndConverges) {
  EXPECT_LT(mean_best("genetic", 50), mean_best("random", 100));
  EXPECT_LT(mean_best("genetic", 200), 1.03);
}

TEST(Strategies, AreFoundByName) {
  EXPECT_EQ(run(*make_strategy("auto", 3), 30), run(*make_strategy("genetic", 3), 30));
  EXPECT_EQ(run(*make_strategy("", 3), 30), run(*make_strategy("auto", 3), 30));
  EXPECT_THAT([] { make_strategy("annealing", 0); },
              ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("'annealing'")));
}

}  // namespace
}  // namespace tctune::search
