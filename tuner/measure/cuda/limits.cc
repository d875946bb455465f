#include "tuner/measure/cuda/limits.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace tctune::measure::cuda {
namespace {

// Nominal rates are not exact, and refusing a true time would hide the best kernel.
constexpr double kFloorMargin = 0.5;
constexpr int kWarpsIssuedPerCycle = 4;
// About what two events around an empty kernel measure.
constexpr double kLaunchCostUs = 5;

double product(const std::array<int64_t, 3>& extents) {
  return static_cast<double>(extents[0]) * static_cast<double>(extents[1] * extents[2]);
}

// A rate that the driver does not report limits nothing.
double time_at(double amount, double per_microsecond) {
  return per_microsecond > 0 ? amount / per_microsecond : 0;
}

double transfer_us(double bytes, const v1::Target& target) {
  return time_at(bytes, target.memory_gigabytes_per_second() * 1e3);
}

double bytes_passed(const runtime::Plan& plan, const runtime::Launch& launch) {
  std::set<size_t> seen;
  double bytes = 0;
  for (const runtime::Argument& argument : launch.arguments) {
    const auto* tensor = std::get_if<runtime::TensorIndex>(&argument);
    if (tensor == nullptr || !seen.insert(tensor->value).second) continue;
    bytes += static_cast<double>(runtime::byte_size(plan.tensors[tensor->value]));
  }
  return bytes;
}

std::string name_limit(const runtime::Launch& launch, const v1::Target& target,
                       const v1::LaunchProfile& profile) {
  const double share = profile.roofline_us() / profile.time_us();
  if (share >= 0.6) return fmt::format("memory bandwidth ({:.0f}% of nominal)", 100 * share);
  if (profile.time_us() < 2 * kLaunchCostUs) return "launch overhead";
  if (product(launch.grid) < target.multiprocessors()) {
    return fmt::format("too few blocks ({} for {} SMs)", product(launch.grid),
                       target.multiprocessors());
  }
  return fmt::format("not bandwidth ({:.0f}% of nominal): arithmetic, caches or latency",
                     100 * share);
}

}  // namespace

double floor_us(const runtime::Plan& plan, const LeastWork& work, const v1::Target& target) {
  const double cycles_per_us = static_cast<double>(target.multiprocessors()) * target.clock_mhz();
  double warps = 0;
  for (const runtime::Launch& launch : plan.launches) {
    warps += product(launch.grid) * std::ceil(product(launch.block) / 32);
  }
  const int lanes = std::max(target.tensor_lanes(), target.float32_lanes());
  // Writes may still be in the cache when the time stops.
  const auto bytes = static_cast<double>(work.bytes - target.l2_bytes());
  return kFloorMargin *
         std::max({time_at(warps, kWarpsIssuedPerCycle * cycles_per_us),
                   time_at(static_cast<double>(work.flops), 2 * lanes * cycles_per_us),
                   transfer_us(bytes, target)});
}

void explain(const runtime::Plan& plan, const runtime::Launch& launch, const v1::Target& target,
             v1::LaunchProfile& profile) {
  // A launch that beats the first figure has read only part of a tensor.
  profile.set_roofline_us(
      std::min(transfer_us(bytes_passed(plan, launch), target), profile.time_us()));
  profile.set_limit(name_limit(launch, target, profile));
}

}  // namespace tctune::measure::cuda
