#include "tuner/search/candidates.h"

#include <algorithm>

namespace tctune::search {
namespace {

constexpr size_t kFurtherChangePercent = 40;
constexpr size_t kNeighbourPercent = 40;  // an ordered value moves one step, and does not jump
// After a change, the later choices may take what the default mapping would make of it.
constexpr size_t kResetPercent = 10;
// A program of many stages gets up to one more change for each this many choices.
constexpr size_t kChoicesPerChange = 16;

}  // namespace

std::optional<Point> CandidateSource::walk(const Chooser& chooser) {
  return exploration_.preview([&](const Choice& choice) {
    encoding_.meet(choice);
    return chooser(choice);
  });
}

Chooser CandidateSource::scattering() {
  const size_t preferred_percent = random_.chance(50) ? 60 : 0;
  return [this, preferred_percent](const Choice& choice) {
    encoding_.meet(choice);
    return random_.chance(preferred_percent) ? choice.preferred : random_.one_of(choice.values);
  };
}

std::optional<Point> CandidateSource::adapt(const Point& guide) {
  return walk([&](const Choice& choice) { return follow(guide, choice); });
}

int64_t CandidateSource::another_value(const Choice& choice, int64_t current) {
  const size_t count = choice.values.size();
  if (count == 1) return current;
  const auto position =
      static_cast<size_t>(std::ranges::find(choice.values, current) - choice.values.begin());
  if (choice.ordered && random_.chance(kNeighbourPercent)) {
    const bool down = position + 1 == count || (position > 0 && random_.chance(50));
    return choice.values[down ? position - 1 : position + 1];
  }
  return choice.values[(position + 1 + random_.below(count - 1)) % count];
}

std::optional<Point> CandidateSource::vary(const Point& parent) {
  std::vector<const std::string*> names;
  names.reserve(parent.size());
  for (const auto& [name, value] : parent) {
    if (encoding_.is_open(name)) names.push_back(&name);
  }
  if (names.empty()) return scatter();
  size_t count = 1 + random_.below(1 + names.size() / kChoicesPerChange);
  while (random_.chance(kFurtherChangePercent)) ++count;
  std::vector<std::string_view> changed(count);
  for (std::string_view& name : changed) name = *random_.one_of(names);
  // About as many choices as a stage has.
  size_t resets = random_.chance(kResetPercent) ? kChoicesPerChange / 2 : 0;
  bool after_change = false;
  return walk([&](const Choice& choice) {
    if (std::ranges::find(changed, choice.name) != changed.end()) {
      after_change = true;
      return another_value(choice, follow(parent, choice));
    }
    if (!after_change || resets == 0) return follow(parent, choice);
    --resets;
    return choice.preferred;
  });
}

}  // namespace tctune::search
