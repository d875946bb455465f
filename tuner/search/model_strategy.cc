#include <algorithm>
#include <deque>
#include <set>
#include <utility>

#include "tuner/search/candidates.h"
#include "tuner/search/strategy.h"
#include "tuner/search/surrogate.h"

namespace tctune::search {
namespace {

constexpr size_t kSurveyWalks = 32;   // to meet the choices before any point is encoded
constexpr size_t kFirstResults = 5;   // with no history, proposals are random until then
constexpr size_t kHistorySeeds = 2;   // a history's best, which are tried unasked
constexpr size_t kHistoryLeads = 32;  // a history's best, which start on the shortlist

// Candidates are drawn in rounds. A long point takes long to draw, so it gets fewer draws.
constexpr size_t kMostDraws = 64;
constexpr size_t kLeastDraws = 20;
constexpr size_t kChoicesPerRound = 1024;
constexpr size_t kClimbingRounds = 2;
constexpr size_t kParents = 8;
constexpr size_t kPassOverPercent = 65;  // for each parent in turn, from the best

constexpr size_t kLeastLookahead = 4;
constexpr size_t kResultsPerLookahead = 16;
constexpr size_t kMostLookahead = 32;
// A proposal that repeats code which is still running is never heard of again.
constexpr size_t kMostRunning = kMostLookahead + 8;

// It has converged when kPatience results together have gained less than kRealGain, and none of the
// last kCalmProposals was expected to gain kSlightGain.
constexpr size_t kPatience = 30;
constexpr double kRealGain = 0.01;
constexpr size_t kCalmProposals = 10;
constexpr double kSlightGain = 0.003;

struct Lead {
  Point point;
  Levels levels;
  double gain = 0;
};

class ModelStrategy : public Strategy {
 public:
  explicit ModelStrategy(uint64_t seed) : random_(seed) {}

  std::optional<Point> propose(Exploration& exploration) override {
    CandidateSource source(exploration, encoding_, random_);
    if (!std::exchange(started_, true)) start(source);
    while (observations_.size() < results_.size()) observe(results_[observations_.size()]);
    std::optional<Point> point = take_seed(exploration);
    if (!point && has_model()) {
      surrogate_.update(observations_, running_);
      renew_shortlist(source);
      point = take_most_promising(exploration);
    }
    if (!point) point = exploration.take_any(source.scattering());
    if (!point) return std::nullopt;
    running_.push_back(encoding_.encode(*point));
    known_.insert(running_.back());
    if (running_.size() > kMostRunning) running_.erase(running_.begin());
    return point;
  }

  void hear(const Point& point, std::optional<double> time) override {
    ++heard_;
    ++results_since_gain_;
    if (time && (!time_at_gain_ || *time < *time_at_gain_ * (1 - kRealGain))) {
      time_at_gain_ = time;
      results_since_gain_ = 0;
    }
    results_.push_back({point, time});
  }

  // It shows which choices make no difference.
  void hear_repeat(const Point& point, std::optional<double> time) override {
    results_.push_back({point, time});
  }

  void study(const History& history) override {
    const bool has_time =
        std::ranges::any_of(history, [](const Result& result) { return result.time.has_value(); });
    if (has_time && histories_.size() < kMostHistories) histories_.push_back(history);
  }

  bool converged() const override {
    return results_since_gain_ >= kPatience && calm_proposals_ >= kCalmProposals;
  }

  size_t lookahead() const override {
    // The proposals that will be random in any case can all start at once.
    if (histories_.empty() && heard_ < kFirstResults)
      return kLeastLookahead + kFirstResults - 1 - heard_;
    return std::clamp(heard_ / kResultsPerLookahead, kLeastLookahead, kMostLookahead);
  }

 private:
  void start(CandidateSource& source) {
    for (size_t walk = 0; walk < kSurveyWalks; ++walk) source.scatter();
    for (const History& history : histories_) {
      std::vector<Observation> observations;
      for (const auto& [point, time] : history)
        observations.push_back({encoding_.encode(point), time});
      surrogate_.study(observations);
      const std::vector<size_t> ranking = fastest_first(observations);
      const size_t seed_count = &history == histories_.data() ? kHistorySeeds : 1;
      for (size_t rank = 0; rank < std::min(ranking.size(), kHistoryLeads); ++rank) {
        std::optional<Point> point = source.adapt(history[ranking[rank]].point);
        if (!point) continue;
        if (rank < seed_count) seeds_.push_back(*point);
        shortlist_.push_back({std::move(*point)});
      }
    }
  }

  void observe(const Result& result) {
    observations_.push_back({encoding_.encode(result.point), result.time});
    known_.insert(observations_.back().levels);
    std::erase(running_, observations_.back().levels);
  }

  std::optional<Point> take_seed(Exploration& exploration) {
    while (!seeds_.empty()) {
      std::optional<Point> point = exploration.take(following(std::move(seeds_.front())));
      seeds_.pop_front();
      if (point) return point;
    }
    return std::nullopt;
  }

  bool has_model() const {
    return time_at_gain_ && (!histories_.empty() || heard_ >= kFirstResults);
  }

  size_t select_rank(size_t count) {
    size_t rank = 0;
    while (random_.chance(kPassOverPercent)) ++rank;
    return rank % std::min(count, kParents);
  }

  // Climbs the expected gain. The first round has the last shortlist, variants of the fastest
  // points and random ones. Later rounds vary the most promising so far.
  void renew_shortlist(CandidateSource& source) {
    const std::vector<size_t> ranking = fastest_first(observations_);
    const size_t length = 1 + results_[ranking[0]].point.size();
    const size_t draws = std::clamp(kChoicesPerRound / length, kLeastDraws, kMostDraws);
    std::set<Levels> drawn;
    std::vector<Lead> fresh;
    const auto consider = [&](std::optional<Point> point) {
      if (!point) return;
      Levels levels = encoding_.encode(*point);
      if (!known_.contains(levels) && drawn.insert(levels).second)
        fresh.push_back({std::move(*point), std::move(levels)});
    };
    for (Lead& lead : std::exchange(shortlist_, {})) consider(std::move(lead.point));
    for (size_t draw = 0; draw < draws; ++draw) {
      consider(source.vary(results_[ranking[select_rank(ranking.size())]].point));
      if (draw % 2 == 0) consider(source.scatter());
    }
    add_to_shortlist(std::exchange(fresh, {}), draws);
    for (size_t round = 0; round < kClimbingRounds && !shortlist_.empty(); ++round) {
      for (size_t draw = 0; draw < draws / 2; ++draw)
        consider(source.vary(shortlist_[select_rank(shortlist_.size())].point));
      add_to_shortlist(std::exchange(fresh, {}), draws);
    }
  }

  void add_to_shortlist(std::vector<Lead> leads, size_t room) {
    if (leads.empty()) return;
    std::vector<Levels> levels(leads.size());
    std::ranges::transform(leads, levels.begin(), &Lead::levels);
    const std::vector<double> gains = surrogate_.expected_gains(levels);
    for (size_t position = 0; position < gains.size(); ++position) {
      leads[position].gain = gains[position];
      shortlist_.push_back(std::move(leads[position]));
    }
    std::ranges::stable_sort(shortlist_, std::greater(), &Lead::gain);
    if (shortlist_.size() > room) shortlist_.resize(room);
  }

  std::optional<Point> take_most_promising(Exploration& exploration) {
    for (const Lead& lead : shortlist_) {
      known_.insert(lead.levels);
      // The tuning loop takes points too, and tells of them only with their results.
      if (std::optional<Point> point = exploration.take(following(lead.point))) {
        const bool calm = surrogate_.share_of_time(lead.gain) < kSlightGain;
        calm_proposals_ = calm ? calm_proposals_ + 1 : 0;
        return point;
      }
    }
    return std::nullopt;
  }

  Random random_;
  Encoding encoding_;
  Surrogate surrogate_{encoding_};
  bool started_ = false;
  std::vector<History> histories_;
  std::deque<Point> seeds_;
  std::vector<Result> results_;
  std::vector<Observation> observations_;  // of the results up to the last proposal
  std::vector<Levels> running_;
  std::set<Levels> known_;       // tried, or running
  std::vector<Lead> shortlist_;  // most promising first
  size_t heard_ = 0;             // repeats do not count
  std::optional<double> time_at_gain_;
  size_t results_since_gain_ = 0;
  size_t calm_proposals_ = 0;
};

}  // namespace

std::unique_ptr<Strategy> make_model_strategy(uint64_t seed) {
  return std::make_unique<ModelStrategy>(seed);
}

}  // namespace tctune::search
