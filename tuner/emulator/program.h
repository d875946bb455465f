#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "tuner/emulator/emulator.h"
#include "tuner/emulator/ptx/type.h"

// A module in the form that runs: decode/ makes it, and machine/ executes it.
namespace tctune::emulator {

inline constexpr int kLanes = 32;
using Mask = uint32_t;  // a bit per lane
inline constexpr Mask kAllLanes = ~Mask{0};

// Generic addresses of the other state spaces. Each window is 4 GiB.
inline constexpr uint64_t kSharedWindow = kReservedAddresses + (uint64_t{1} << 48);
inline constexpr uint64_t kLocalWindow = kSharedWindow + (uint64_t{1} << 40);
inline constexpr uint64_t kParameterWindow = kLocalWindow + (uint64_t{1} << 40);

// One register of a whole warp. Values of up to 32 bits take a word per lane, with anything above
// their own bits; 64-bit values take two adjacent rows; a predicate is a Mask in the first word.
struct alignas(64) Row {
  std::array<uint32_t, kLanes> words;
};

// The index of a row: in the kernel's constants if kConstantSlot is set, else in the registers.
using Slot = uint16_t;
inline constexpr Slot kConstantSlot = 0x8000;

enum class Rounding : uint8_t { kNearest, kDown, kUp, kZero, kAway };

// An instruction's modifiers. `variant` and `count` mean what its handler says.
struct Mode {
  Type type = Type::kB32;
  Type source_type = Type::kB32;
  Rounding rounding = Rounding::kNearest;
  bool flush : 1 = false;
  bool saturate : 1 = false;
  bool relu : 1 = false;
  bool strong : 1 = false;  // a volatile or ordered access, which cannot race with its like
  uint8_t variant = 0;
  uint8_t count = 1;
  uint8_t unused = 0;       // of a load, the elements that nothing reads
  uint8_t speculative = 0;  // and those that only a selection reads, which may discard them
};

struct Warp;
struct Instruction;
// Executes an instruction for the lanes in the mask, which is never empty.
using Handler = void (*)(Warp&, const Instruction&, Mask);

enum class Guard : uint8_t { kNone, kIfTrue, kIfFalse };

struct alignas(64) Instruction {
  Handler handler = nullptr;
  int64_t offset = 0;            // added to the address of an access
  std::array<Slot, 15> slots{};  // results, then sources; a result never shares a dead source's
  Slot predicate = 0;
  Mode mode;
  Guard guard = Guard::kNone;
  int line = 0;
};

// What an instruction is to the analyses. The first source of a memory access is its address.
enum class Role : uint8_t {
  kOther,
  kAdd,    // of integers
  kScale,  // an integer product or left shift, which an add can absorb
  kSelect,
  kArithmetic,  // a float add, multiply or fma
  kLoadGlobal,
  kLoadReadOnly,  // from global memory that no store can change
  kLoadOther,
  kStoreGlobal,
  kStoreOther,
  kAsyncCopy,
  kAsyncCommit,
  kAsyncWait,
};

// The machine instructions that ptxas is expected to make of a PTX instruction.
struct Cost {
  Pipe pipe = kIntegerPipe;
  uint8_t count = 0;
  uint8_t special = 0;  // further ones, for the special-function pipe
  Role role = Role::kOther;
  uint16_t multiply_adds = 0;  // on the tensor cores
};

// What the timing model knows of an instruction.
struct Dataflow {
  Cost cost;
  uint8_t results = 0;
  uint8_t sources = 0;
};

enum class Exit : uint8_t {
  kJump,     // to successors[0]
  kBranch,   // to successors[0] where `condition` holds, else to successors[1]
  kTable,    // to successors[condition]
  kBarrier,  // waits at barrier `condition` for `threads` threads, or all if 0; then jumps
  kArrive,   // counts towards such a barrier without waiting
  kReturn,
};

// What the lanes named by a warp-wide instruction at the start of a basic block must do.
enum class Meeting : uint8_t {
  kNone,
  kHere,         // come to this very instruction
  kAnyWarpSync,  // come to any __syncwarp
};

struct BasicBlock {
  uint32_t begin = 0;  // in Kernel::instructions
  uint32_t end = 0;
  int ptx_instructions = 0;
  Meeting meeting = Meeting::kNone;
  Slot members = 0;
  Exit exit = Exit::kReturn;
  bool aligned = false;  // every thread must come to this same barrier instruction
  Slot condition = 0;
  Slot threads = 0;
  int line = 0;  // of the exit
  std::vector<uint32_t> successors;
  float machine_instructions = 0;
};

struct SharedArray {
  std::string name;
  uint32_t address = 0;
  uint32_t bytes = 0;
};

struct Kernel {
  std::vector<Instruction> instructions;
  std::vector<Dataflow> dataflow;  // one for each instruction
  // In an order where lanes that part meet again if the earliest block always runs first.
  std::vector<BasicBlock> blocks;
  std::vector<Row> constants;
  uint32_t register_rows = 0;
  uint32_t frame_bytes = 0;  // local memory per thread, with the arguments of calls
  // By address, with gaps between. The first is the dynamic array, whose size a launch gives.
  std::vector<SharedArray> shared_arrays;
  uint32_t shared_granule = 16;  // no shared access is smaller
};

struct Program {
  std::string text;
  int compute_capability = 0;
  std::vector<KernelInfo> infos;
  std::vector<Kernel> kernels;  // one for each info
  std::vector<Buffer> globals;
  std::vector<std::vector<std::byte>> global_bytes;
};

}  // namespace tctune::emulator
