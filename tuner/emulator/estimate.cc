// The timing model. It knows only counts and the target's figures. Its constants are round
// figures for recent GPUs, and none has been fitted to a measurement.
#include "tuner/emulator/estimate.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tuner/emulator/occupancy.h"

namespace tctune::emulator {
namespace {

constexpr double kWarpSize = 32;
constexpr double kSectorBytes = 32;
constexpr double kSchedulers = 4;  // on each SM; each issues an instruction a cycle

// Thread instructions per SM and cycle.
constexpr double kIntegerLanes = 64;
constexpr double kSpecialLanes = 16;
constexpr double kMemoryLanes = 32;

constexpr double kLaunchMicroseconds = 2;
constexpr double kBlockStartCycles = 250;   // before a block's first instruction
constexpr double kBlockRateCycles = 40;     // between the blocks that one SM starts
constexpr double kBarrierDrainCycles = 60;  // idle around a barrier, until loads flow again
constexpr double kDramLatencyCycles = 600;
constexpr double kL2LatencyCycles = 250;
constexpr double kL1LatencyCycles = 10;  // beyond what a warp's own timeline already holds

constexpr double kDramEfficiency = 0.9;     // of the nominal bandwidth
constexpr double kL2BytesPerCycle = 24;     // per SM, when all of them ask at once
constexpr double kPortBytesPerCycle = 64;   // the most that one SM can take from L2
constexpr double kL2Usable = 0.6;           // of its size, for data that many SMs share
constexpr double kSpareL1Bytes = 28 << 10;  // what shared memory can never take
constexpr double kAtomicsPerCycle = 32;
constexpr double kLineMissShare = 0.1;  // of reads that repeat within a block, once L1 overflows

// Cycles that one SM's unit is busy for an average block.
struct Demand {
  std::string_view name;
  double cycles = 0;
};

struct MemoryTraffic {
  double requested = 0;  // bytes read, as each level sees them
  double l2_reads = 0;
  double dram_reads = 0;
  double l2 = 0;  // bytes in both directions
  double dram = 0;
  double compulsory = 0;
};

// Like a maximum, but units that are about equally busy get in each other's way.
double blend(std::initializer_list<double> times, double sharpness) {
  const double most = std::max(times);
  double sum = 0;
  for (const double time : times) sum += most > 0 ? std::pow(time / most, sharpness) : 0;
  return most * std::pow(sum, 1 / sharpness);
}

class Model {
 public:
  Model(const Statistics& statistics, const v1::KernelResources& resources,
        const v1::Target& target)
      : statistics_(statistics),
        target_(target),
        blocks_(statistics.grid.count()),
        warps_(std::ceil(statistics.block.count() / kWarpSize)),
        multiprocessors_(target.multiprocessors()),
        occupancy_(find_occupancy(statistics.block.count(), resources.registers(),
                                  statistics.shared_bytes, target)),
        // The cubin tells how many words are spilled, not how often. They are taken to be stored
        // and loaded once for each barrier interval or exposed load, as in a main loop.
        spill_accesses_(resources.spill_bytes() / 2.0 * warps_ *
                        std::max({1.0, statistics.warp_barriers / 2, statistics.warp_round_trips})),
        traffic_(find_traffic(resources.local_bytes())),
        demands_(find_demands()) {}

  const Occupancy& occupancy() const { return occupancy_; }

  // Full waves, and then a tail in which the busiest SM has fewer blocks.
  double microseconds() const {
    const double wave = occupancy_.blocks * multiprocessors_;
    const double full_waves = std::floor(blocks_ / wave);
    const double tail = blocks_ - full_waves * wave;
    double cycles = full_waves * wave_cycles(wave);
    if (tail > 0) cycles += wave_cycles(tail);
    return kLaunchMicroseconds + std::max(cycles / target_.clock_mhz(), roofline_microseconds());
  }

  double roofline_microseconds() const {
    const double cycles =
        std::max({statistics_.float32_operations * kWarpSize / target_.float32_lanes(),
                  statistics_.float64_operations * kWarpSize / target_.float64_lanes(),
                  statistics_.tensor_multiply_adds / std::max(target_.tensor_lanes(), 1)});
    return std::max(cycles / multiprocessors_, traffic_.compulsory / dram_bytes_per_cycle()) /
           target_.clock_mhz();
  }

  std::string limit() const {
    if (microseconds() < 2 * kLaunchMicroseconds) return "the cost of a launch";
    const double wave = std::min(blocks_, occupancy_.blocks * multiprocessors_);
    const double resident = std::ceil(wave / multiprocessors_);
    const Demand busiest = std::ranges::max(demands_, {}, &Demand::cycles);
    const std::array<Demand, 4> causes = {{{busiest.name, busiest.cycles * resident},
                                           {"memory bandwidth", dram_cycles(wave)},
                                           {"L2 bandwidth", l2_cycles(wave)},
                                           {latency_name(), latency_cycles()}}};
    const Demand& worst = *std::ranges::max_element(causes, {}, &Demand::cycles);
    std::string text(worst.name);
    if (&worst == &causes[1] && traffic_.dram > 1.25 * traffic_.compulsory) {
      text += fmt::format(", moving {:.1f}x the least bytes", traffic_.dram / traffic_.compulsory);
    }
    if (blocks_ < multiprocessors_) {
      text += fmt::format(", with work for only {} of {} SMs", blocks_, multiprocessors_);
    } else if (&worst == &causes[3]) {
      text += fmt::format(", with {} warps on an SM (limited by {})", resident * warps_,
                          resident < occupancy_.blocks ? "the grid" : occupancy_.limit);
    }
    return text;
  }

 private:
  double dram_bytes_per_cycle() const {
    return target_.memory_gigabytes_per_second() * 1e3 / target_.clock_mhz();
  }

  // Reads of a tensor that blocks share come from DRAM once if L2 can keep them from wave to wave,
  // and else once a wave. The sectors that n blocks touch are taken to grow as a power of n, from
  // one block's to the whole grid's.
  double wave_footprint(const Traffic& reads, double wave) const {
    if (reads.per_block == 0 || wave >= blocks_) return reads.distinct;
    const double one = reads.per_block / blocks_;
    return one * std::pow(wave, std::log(reads.distinct / one) / std::log(blocks_));
  }

  MemoryTraffic find_traffic(double local_bytes) const {
    const double wave = std::min(blocks_, occupancy_.blocks * multiprocessors_);
    const double resident = std::ceil(wave / multiprocessors_);
    const double l1_bytes = kSpareL1Bytes + target_.shared_bytes_per_multiprocessor() -
                            resident * statistics_.shared_bytes;
    double block_bytes = local_bytes * statistics_.block.count();
    double shared_by_blocks = 0;
    for (const auto& [name, tensor] : statistics_.tensors) {
      block_bytes += kSectorBytes * tensor.reads.per_block / blocks_;
      if (tensor.reads.per_block > 1.5 * tensor.reads.distinct)
        shared_by_blocks += kSectorBytes * tensor.reads.distinct;
    }
    const double l1_misses = kLineMissShare * overflow(resident * block_bytes, l1_bytes);
    const double l2_misses = overflow(shared_by_blocks, kL2Usable * target_.l2_bytes());

    MemoryTraffic traffic;
    for (const auto& [name, tensor] : statistics_.tensors) {
      const auto& [reads, writes] = tensor;
      const double refetched =
          std::max(wave_footprint(reads, wave) * blocks_ / wave - reads.distinct, 0.0);
      traffic.requested += kSectorBytes * reads.requested;
      traffic.l2_reads +=
          kSectorBytes * (reads.per_block + l1_misses * (reads.requested - reads.per_block));
      traffic.dram_reads += kSectorBytes * (reads.distinct + l2_misses * refetched);
      traffic.l2 += kSectorBytes * writes.requested;  // L1 writes through
      traffic.dram += kSectorBytes * writes.distinct;
      traffic.compulsory += kSectorBytes * (reads.distinct + writes.distinct);
    }
    const double local_traffic = 128 * (statistics_.local_wavefronts + spill_accesses_ * blocks_);
    traffic.l2 += traffic.l2_reads + local_traffic * (0.5 + l1_misses);
    traffic.dram += traffic.dram_reads;
    return traffic;
  }

  // The share of a working set that does not fit.
  static double overflow(double bytes, double capacity) {
    return bytes > capacity ? 1 - capacity / bytes : 0;
  }

  std::vector<Demand> find_demands() const {
    const auto& counts = statistics_.machine_instructions;
    const auto per_block = [&](double total) { return total / blocks_; };
    const auto busy = [&](Pipe pipe, double lanes) {
      return per_block(counts[pipe]) * kWarpSize / lanes;
    };
    double instructions = spill_accesses_;
    for (const double count : counts) instructions += per_block(count);
    // A block of fewer than four warps leaves schedulers idle only if no other block fills them.
    const double resident =
        std::min<double>(occupancy_.blocks, std::ceil(blocks_ / multiprocessors_));
    const double unevenness =
        std::ceil(resident * warps_ / kSchedulers) * kSchedulers / (resident * warps_);
    return {
        {"instruction issue", unevenness * instructions / kSchedulers},
        {"float32 arithmetic", unevenness * busy(kFloat32Pipe, target_.float32_lanes())},
        {"integer and logic instructions", unevenness * busy(kIntegerPipe, kIntegerLanes)},
        {"float64 arithmetic", busy(kFloat64Pipe, target_.float64_lanes())},
        {"special functions and conversions", unevenness * busy(kSpecialPipe, kSpecialLanes)},
        {"the tensor cores", unevenness * per_block(statistics_.tensor_multiply_adds) /
                                 std::max(target_.tensor_lanes(), 1)},
        {"starting blocks", kBlockRateCycles},
        data_path_demand(busy(kMemoryPipe, kMemoryLanes)),
    };
  }

  // Shared memory, L1 and local memory take turns on one path, at a wavefront a cycle.
  Demand data_path_demand(double instructions) const {
    const double shared = statistics_.shared_wavefronts / blocks_;
    const double conflicts = shared - statistics_.ideal_shared_wavefronts / blocks_;
    const double global = statistics_.global_wavefronts / blocks_;
    const double local = statistics_.local_wavefronts / blocks_ + spill_accesses_;
    if (instructions > shared + global + local)
      return {"load, store and shuffle instructions", instructions};
    const std::array<Demand, 4> parts = {{{"shared-memory bandwidth", shared - conflicts},
                                          {"shared-memory bank conflicts", conflicts},
                                          {"L1 requests", global},
                                          {"register spills and local memory", local}}};
    return {std::ranges::max(parts, {}, &Demand::cycles).name, shared + global + local};
  }

  double dram_cycles(double blocks) const {
    return traffic_.dram * blocks / blocks_ / (kDramEfficiency * dram_bytes_per_cycle());
  }

  double l2_cycles(double blocks) const {
    const double rate =
        std::min(kPortBytesPerCycle * blocks,
                 std::max(kL2BytesPerCycle * multiprocessors_, 1.5 * dram_bytes_per_cycle()));
    return (traffic_.l2 / rate + statistics_.atomic_operations / kAtomicsPerCycle) * blocks /
           blocks_;
  }

  // A warp waits for the slowest of the loads that it has in flight, so a small share of misses
  // goes a long way.
  double waiting_cycles() const {
    if (traffic_.requested == 0) return 0;
    const double past_l1 = std::sqrt(traffic_.l2_reads / traffic_.requested);
    const double past_l2 = std::sqrt(traffic_.dram_reads / traffic_.requested);
    const double latency = kL1LatencyCycles + past_l1 * (kL2LatencyCycles - kL1LatencyCycles) +
                           past_l2 * (kDramLatencyCycles - kL2LatencyCycles);
    return statistics_.warp_round_trips * latency;
  }

  // What a block takes however idle the GPU is.
  double latency_cycles() const {
    return kBlockStartCycles + statistics_.warp_cycles + spill_accesses_ / warps_ +
           waiting_cycles();
  }

  std::string_view latency_name() const {
    if (waiting_cycles() > statistics_.warp_cycles) return "memory latency";
    return "instruction and barrier latency";
  }

  double wave_cycles(double blocks) const {
    const double resident = std::ceil(blocks / multiprocessors_);
    const double busiest = std::ranges::max(demands_, {}, &Demand::cycles).cycles;
    // Issue and a pipe count the same instructions, so only the data path contends with them.
    double compute = 0;
    for (size_t index = 0; index + 1 < demands_.size(); ++index)
      compute = std::max(compute, demands_[index].cycles);
    const double throughput = blend({compute * resident, demands_.back().cycles * resident,
                                     dram_cycles(blocks), l2_cycles(blocks)},
                                    6);
    // Barriers make a block's warps wait together, and then only other blocks can fill the gaps.
    const double independent =
        statistics_.warp_barriers > 0 ? resident : resident * std::ceil(warps_ / kSchedulers);
    const double stalled =
        kBlockStartCycles + waiting_cycles() + statistics_.warp_barriers * kBarrierDrainCycles;
    const double alone = std::max(latency_cycles(), stalled + busiest * resident / independent);
    return blend({throughput, alone}, 4 + 4 / independent);
  }

  const Statistics& statistics_;
  const v1::Target& target_;
  double blocks_;
  double warps_;  // in a block
  double multiprocessors_;
  Occupancy occupancy_;
  double spill_accesses_;  // by the warps of a block
  MemoryTraffic traffic_;
  std::vector<Demand> demands_;  // the data path last
};

}  // namespace

v1::LaunchProfile estimate(const Statistics& statistics, const v1::KernelResources& resources,
                           const v1::Target& target) {
  const Model model(statistics, resources, target);
  v1::LaunchProfile profile;
  profile.set_kernel(statistics.kernel);
  profile.set_registers(resources.registers());
  profile.set_spill_bytes(resources.spill_bytes());
  profile.set_shared_bytes(statistics.shared_bytes);
  profile.set_occupancy(model.occupancy().share);
  profile.set_time_us(model.microseconds());
  profile.set_roofline_us(model.roofline_microseconds());
  profile.set_limit(fmt::format("{}; at {:.0f}% of the roofline", model.limit(),
                                100 * profile.roofline_us() / profile.time_us()));
  v1::Counters& counters = *profile.mutable_counters();
  counters.set_warp_instructions(statistics.warp_instructions);
  counters.set_shared_wavefronts(statistics.shared_wavefronts);
  counters.set_ideal_shared_wavefronts(statistics.ideal_shared_wavefronts);
  for (const auto& [name, tensor] : statistics.tensors)
    (*counters.mutable_tensor_sectors())[name] = tensor.sectors();
  return profile;
}

}  // namespace tctune::emulator
