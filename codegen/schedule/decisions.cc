#include "codegen/schedule/decisions.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "codegen/cuda/launch_bounds.h"
#include "proto/error.h"

namespace tctune::codegen {
namespace {

std::optional<ir::Dimensions> find_dimensions(const Point& pins, const std::string& name) {
  if (!pins.contains(name + ".0")) return std::nullopt;
  ir::Dimensions dimensions{1, 1, 1};
  for (size_t axis = 0; axis < dimensions.size(); ++axis) {
    const auto pin = pins.find(name + "." + std::to_string(axis));
    if (pin != pins.end()) dimensions[axis] = pin->second;
  }
  return dimensions;
}

}  // namespace

Decisions::Decisions(const Point& pins, std::string prefix, const Chooser& chooser, Point& point)
    : pins_(pins), prefix_(std::move(prefix)), chooser_(chooser), point_(point) {}

int64_t Decisions::pick(const std::string& name, Values offered, int64_t preferred, bool ordered) {
  if (const std::optional<int64_t> pin = keep(name)) return *pin;
  if (offered.empty()) throw InfeasibleError("no value of " + name + " fits the other options");
  std::sort(offered.begin(), offered.end());
  offered.erase(std::unique(offered.begin(), offered.end()), offered.end());
  const auto distance = [&](int64_t value) {
    return std::abs(std::log((value + 0.5) / (preferred + 0.5)));
  };
  const int64_t nearest = *std::min_element(
      offered.begin(), offered.end(),
      [&](int64_t left, int64_t right) { return distance(left) < distance(right); });
  const std::string path = prefix_ + name;
  return point_[path] = offered.size() == 1 ? nearest : chooser_({path, offered, nearest, ordered});
}

bool Decisions::flag(const std::string& name, bool preferred) {
  return pick(name, {0, 1}, preferred ? 1 : 0, false) != 0;
}

std::optional<int64_t> Decisions::pinned(const std::string& name) const {
  const auto pin = pins_.find(name);
  return pin == pins_.end() ? std::nullopt : std::optional(pin->second);
}

std::optional<int64_t> Decisions::keep(const std::string& name) {
  const std::optional<int64_t> pin = pinned(name);
  if (pin) point_[prefix_ + name] = *pin;
  return pin;
}

std::optional<ir::Dimensions> Decisions::dimensions(const std::string& name) {
  const std::optional<ir::Dimensions> found = find_dimensions(pins_, name);
  if (!found) return std::nullopt;
  for (const char* axis : {".0", ".1", ".2"}) keep(name + axis);
  return found;
}

bool Decisions::block_allows(int64_t threads) const {
  if (threads > kMostThreads) return false;
  const std::optional<ir::Dimensions> block = find_dimensions(pins_, "block");
  return !block || element_count(tighten(*block, threads)) == threads;
}

int64_t choose_preferred(const Choice& choice) { return choice.preferred; }

void require(bool holds, std::string_view reason) {
  if (!holds) throw InfeasibleError(std::string(reason));
}

Values doublings(int64_t lowest, int64_t highest) {
  Values values = {lowest};
  while (2 * values.back() <= highest) values.push_back(2 * values.back());
  return values;
}

int64_t power_of_two_above(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

bool is_power_of_two(int64_t count) { return std::has_single_bit(static_cast<uint64_t>(count)); }

}  // namespace tctune::codegen
