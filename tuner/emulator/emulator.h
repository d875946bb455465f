#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/emulator/address_space.h"
#include "tuner/emulator/fault.h"
#include "tuner/emulator/statistics.h"

// Executes PTX on the CPU, with every access checked. This header and the library
// tctune_emulator_core need no Protobuf; estimate.h and tctune_emulator add the time estimate.
namespace tctune::emulator {

struct Parameter {
  uint32_t offset = 0;  // in Launch::parameters
  uint32_t size = 0;
};

struct KernelInfo {
  std::string name;
  std::vector<Parameter> parameters;
  uint32_t parameter_bytes = 0;
  uint32_t static_shared_bytes = 0;
  uint32_t local_bytes = 0;            // arrays in the PTX; spills are known only to ptxas
  uint32_t max_threads = 1024;         // per block, from __launch_bounds__
  std::optional<Dim3> required_block;  // from .reqntid
};

struct ModuleOptions {
  // Where the module's variables start. Modules whose variables must have distinct addresses
  // can add multiples of 2^36, up to 2^47.
  uint64_t globals_address = kReservedAddresses;
  // Uses no instruction beyond the first x86-64, as on a CPU without AVX2.
  bool portable = false;
};

struct Program;

// Parsed and decoded PTX. Any number of threads may launch from one module at once.
class Module {
 public:
  // Throws Fault: kMalformedPtx or kUnknownInstruction.
  explicit Module(std::string_view ptx, const ModuleOptions& options = {});
  Module(Module&&) noexcept;
  Module& operator=(Module&&) noexcept;
  ~Module();

  // From .target: 90 for sm_90.
  int compute_capability() const;
  const std::vector<KernelInfo>& kernels() const;
  // Null if there is none.
  const KernelInfo* find_kernel(std::string_view name) const;
  // The __device__ and __constant__ variables. The module owns their bytes, and its launches see
  // them without their being mapped.
  const std::vector<Buffer>& globals() const;

  // For the emulator's own use.
  const Program& program() const { return *program_; }

 private:
  std::unique_ptr<Program> program_;
};

struct Launch {
  std::string kernel;
  Dim3 grid;
  Dim3 block;
  uint32_t dynamic_shared_bytes = 0;
  std::vector<std::byte> parameters;  // laid out as KernelInfo::parameters says
};

// Lays out one scalar per parameter: a device address, an integer or the bits of a float, cut to
// the parameter's size. Throws Fault(kInvalidLaunch) on the wrong number of values.
std::vector<std::byte> pack_parameters(const KernelInfo& kernel, std::span<const uint64_t> values);

struct WeightedBlock {
  Dim3 index{0, 0, 0};
  double weight = 1;  // how many blocks of the grid it stands for in the statistics
};

struct RunOptions {
  // The blocks to run. Empty means the whole grid.
  std::vector<WeightedBlock> blocks;
  // Host threads. Blocks start in order, and statistics do not depend on this number.
  int threads = 1;
  // A block that runs more warp instructions than this is taken to be in an endless loop.
  // A core runs some 10^8 a second.
  int64_t instruction_budget = int64_t{1} << 31;
  std::stop_token stop;
};

// Runs a launch to its end. Throws Fault, or CancelledError soon after a stop request; writable
// buffers then hold whatever had been stored.
Statistics run(const Module& module, const AddressSpace& memory, const Launch& launch,
               const RunOptions& options = {});

struct SampleOptions {
  // A grid of at most this many blocks is taken whole. Otherwise the sample has about this many,
  // but never lacks the first block, an inner one, the last, and the far edge of each axis.
  int blocks = 8;
  // Takes every z of each picked x and y, for kernels that split a reduction along z.
  bool whole_z = false;
};

// Picks first, inner and edge blocks for RunOptions::blocks, always the same for one grid. Their
// weights add up to the grid's size, which makes run() scale its statistics to the whole grid.
std::vector<WeightedBlock> sample_blocks(Dim3 grid, const SampleOptions& options = {});

}  // namespace tctune::emulator
