// ldmatrix, stmatrix and mma.
//
// A register holds an 8x8 block of 16-bit elements, or an 8x4 block of 32-bit ones, in row-major
// order: lane l has the (l % 4)th word of row l / 4. B's blocks are transposed, so their rows are
// its columns. A's registers go down first and then along k; B's go along k. Of a float32
// accumulator's four registers, lane l has columns 2 * (l % 4) and the next of row l / 4, and then
// the same of the row 8 further down.
#include <algorithm>
#include <cstring>

#include "tuner/emulator/instructions/access.h"
#include "tuner/emulator/instructions/half.h"

namespace tctune::emulator {
namespace {

constexpr uint32_t kRowBytes = 16;

PerLane<uint32_t> transpose(const PerLane<uint32_t>& block) {
  const auto halves = std::bit_cast<std::array<std::array<uint16_t, 8>, 8>>(block);
  PerLane<uint32_t> result;
  for (int pair = 0; pair < 4; ++pair) {
    _Pragma("GCC unroll 8") for (int row = 0; row < 8; ++row) {
      result[4 * row + pair] = halves[2 * pair][row] | uint32_t{halves[2 * pair + 1][row]} << 16;
    }
  }
  return result;
}

// Each group of eight lanes gives the addresses of one block's rows.
SharedAccess rows_of(Warp& warp, const Instruction& instruction, Slot base, Mask mask) {
  require_whole_warp(mask);
  const SharedAccess access{addresses_at<uint32_t>(warp, base, instruction.offset),
                            kAllLanes >> (kLanes - 8 * instruction.mode.variant), warp.index,
                            kRowBytes};
  count_wavefronts(access.addresses, access.mask, kRowBytes, false, warp.block->shared.wavefronts);
  return access;
}

// Mode::variant is the number of blocks.
template <bool kTransposed>
void load_blocks(Warp& warp, const Instruction& instruction, Mask mask) {
  const int blocks = instruction.mode.variant;
  const SharedAccess access = rows_of(warp, instruction, instruction.slots[blocks], mask);
  SharedMemory& shared = warp.block->shared;
  shared.read(access, {});
  for (int index = 0; index < blocks; ++index) {
    PerLane<uint32_t>& block = warp.lanes<uint32_t>(instruction.slots[index]);
    for (int row = 0; row < 8; ++row) {
      std::memcpy(&block[4 * row], shared.at(access.addresses[8 * index + row]), kRowBytes);
    }
    if (kTransposed) block = transpose(block);
  }
}

template <bool kTransposed>
void store_blocks(Warp& warp, const Instruction& instruction, Mask mask) {
  std::array<PerLane<uint32_t>, 4> blocks;
  for (int index = 0; index < instruction.mode.variant; ++index) {
    const PerLane<uint32_t>& block = warp.lanes<uint32_t>(instruction.slots[1 + index]);
    blocks[index] = kTransposed ? transpose(block) : block;
  }
  warp.block->shared.write(rows_of(warp, instruction, instruction.slots[0], mask),
                           reinterpret_cast<const std::byte*>(blocks.data()));
}

// Writes the low elements of the words, and then the high ones if there are any.
template <Type kType>
void widen(const PerLane<uint32_t>& words, float* __restrict values) {
  for (int lane = 0; lane < kLanes; ++lane) {
    if constexpr (kType == Type::kTf32) {
      // The tensor cores ignore the low bits.
      values[lane] = std::bit_cast<float>(words[lane] & 0xffffe000);
    } else {
      values[lane] = from_half<kType == Type::kBf16>(words[lane]);
      values[kLanes + lane] = from_half<kType == Type::kBf16>(words[lane] >> 16);
    }
  }
}

// D = A * B + C for 16x8 results in float32. Slots: D, A, B, C. kDepth is B's registers.
// The products are exact, and are summed with rounding to nearest.
template <Type kType, int kDepth>
void multiply(Warp& warp, const Instruction& instruction, Mask mask) {
  constexpr int kHalves = kType == Type::kTf32 ? 1 : 2;
  require_whole_warp(mask);
  const Slot* a_slots = &instruction.slots[4];
  const Slot* b_slots = a_slots + 2 * kDepth;
  const Slot* c_slots = b_slots + kDepth;

  // B's rows have their even columns first, as a row of the accumulator's two registers has.
  constexpr int kSteps = kDepth * kHalves * 4;
  alignas(32) float b[kSteps][8];
  for (int block = 0; block < kDepth; ++block) {
    const PerLane<uint32_t>& words = warp.lanes<uint32_t>(b_slots[block]);
    PerLane<uint32_t> turned;
    _Pragma("GCC unroll 32") for (int place = 0; place < kLanes; ++place) {
      turned[place] = words[4 * (place % 4 * 2 + place % 8 / 4) + place / 8];
    }
    widen<kType>(turned, b[block * kHalves * 4]);
  }

  for (int down = 0; down < 2; ++down) {
    alignas(32) float a[kDepth * kHalves][8][4];
    for (int block = 0; block < kDepth; ++block) {
      widen<kType>(warp.lanes<uint32_t>(a_slots[2 * block + down]), &a[block * kHalves][0][0]);
    }
    alignas(32) float sums[8][8];
    for (int row = 0; row < 8; ++row) {
      std::memcpy(sums[row], &warp.lanes<float>(c_slots[2 * down])[4 * row], 16);
      std::memcpy(sums[row] + 4, &warp.lanes<float>(c_slots[2 * down + 1])[4 * row], 16);
    }
    for (int row = 0; row < 8; ++row) {
      for (int column = 0; column < 8; ++column) {
        float products[2] = {};
        _Pragma("GCC unroll 16") for (int step = 0; step < kSteps; ++step) {
          products[step % 2] += a[step / 4][row][step % 4] * b[step][column];
        }
        sums[row][column] += products[0] + products[1];
      }
    }
    for (int row = 0; row < 8; ++row) {
      std::memcpy(&warp.lanes<float>(instruction.slots[2 * down])[4 * row], sums[row], 16);
      std::memcpy(&warp.lanes<float>(instruction.slots[2 * down + 1])[4 * row], sums[row] + 4, 16);
    }
  }
}

template <Type kType>
Routine multiply_routine(int depth) {
  return depth == 2 ? kBothWays<multiply<kType, 2>> : kBothWays<multiply<kType, 1>>;
}

struct BlockTransfer {
  uint8_t blocks = 1;
  bool transposed = false;
  Decoder::Address address;
};

BlockTransfer decode_transfer(Decoder& decoder, size_t address_operand) {
  const int blocks = decoder.take_any({"x1", "x2", "x4"});
  decoder.require(blocks >= 0 && decoder.take("sync") && decoder.take("aligned") &&
                  decoder.take("m8n8") && decoder.take("b16"));
  decoder.take_any({"shared", "shared::cta"});  // the low half of a generic address serves too
  decoder.expect_operands(2, 2);
  return {static_cast<uint8_t>(1 << blocks), decoder.take("trans"),
          decoder.address(address_operand, Space::kShared)};
}

void emit_transfer(Decoder& decoder, Routine routine, const BlockTransfer& transfer,
                   std::vector<Value> results, std::vector<Value> sources) {
  const Value members = sources.emplace_back(decoder.constant(kAllLanes, Type::kB32));
  decoder.meet(Meeting::kHere, members);
  Operation& operation = decoder.emit(routine, std::move(results), std::move(sources),
                                      {kMemoryPipe, 1, 0, Role::kLoadOther},
                                      {.variant = transfer.blocks, .count = kRowBytes / 4});
  operation.offset = transfer.address.offset;
  operation.may_touch_shared = true;
}

void read_registers(Decoder& decoder, size_t operand, size_t count, Type type,
                    std::vector<Value>& values) {
  for (const ptx::Operand& element : decoder.elements(operand, count))
    values.push_back(decoder.read(element, type));
}

std::vector<Value> write_registers(Decoder& decoder, size_t count) {
  std::vector<Value> values;
  for (const ptx::Operand& element : decoder.elements(0, count))
    values.push_back(decoder.write(element, Type::kB32));
  return values;
}

// A float16 accumulator packs two of the float32 one's registers into each of its own.
void read_half_sums(Decoder& decoder, std::vector<Value>& values) {
  const Routine widen =
      vectorised([](uint32_t pair, Mode mode) { return from_float16(pair >> mode.variant); });
  for (const ptx::Operand& pair : decoder.elements(3, 2)) {
    for (const uint8_t shift : {0, 16}) {
      decoder.emit(widen, {values.emplace_back(decoder.temporary(Type::kF32))},
                   {decoder.read(pair, Type::kB32)}, kFree, {.variant = shift});
    }
  }
}

void write_half_sums(Decoder& decoder, const std::vector<Value>& sums) {
  const Routine narrow =
      vectorised([](float low, float high) { return to_float16(low) | to_float16(high) << 16; });
  const std::vector<Value> pairs = write_registers(decoder, 2);
  decoder.emit(narrow, {pairs[0]}, {sums[0], sums[1]}, kFree);
  decoder.emit(narrow, {pairs[1]}, {sums[2], sums[3]}, kFree);
}

}  // namespace

void decode_load_matrix(Decoder& decoder) {
  const BlockTransfer transfer = decode_transfer(decoder, 1);
  emit_transfer(decoder,
                transfer.transposed ? kBothWays<load_blocks<true>> : kBothWays<load_blocks<false>>,
                transfer, write_registers(decoder, transfer.blocks), {transfer.address.base});
}

void decode_store_matrix(Decoder& decoder) {
  const BlockTransfer transfer = decode_transfer(decoder, 0);
  std::vector<Value> sources = {transfer.address.base};
  read_registers(decoder, 1, transfer.blocks, Type::kB32, sources);
  emit_transfer(decoder, {transfer.transposed ? store_blocks<true> : store_blocks<false>}, transfer,
                {}, sources);
}

void decode_multiply_matrices(Decoder& decoder) {
  const int shape = decoder.take_any({"m16n8k4", "m16n8k8", "m16n8k16"});
  decoder.require(shape >= 0 && decoder.take("sync") && decoder.take("aligned") &&
                  decoder.take("row") && decoder.take("col"));
  const Type sum = decoder.take_type();
  const Type factor = decoder.take_type();
  const int depth = factor == Type::kTf32 ? shape + 1 : shape;
  decoder.require(decoder.take_type() == factor && decoder.take_type() == sum && depth >= 1 &&
                  depth <= 2);
  const bool half_sums = sum == Type::kF16 && factor == Type::kF16;
  decoder.require(sum == Type::kF32 || half_sums);
  decoder.expect_operands(4, 4);
  Routine routine;
  if (factor == Type::kF16) routine = multiply_routine<Type::kF16>(depth);
  if (factor == Type::kBf16) routine = multiply_routine<Type::kBf16>(depth);
  if (factor == Type::kTf32) routine = multiply_routine<Type::kTf32>(depth);

  std::vector<Value> sources;
  read_registers(decoder, 1, 2 * depth, Type::kB32, sources);
  read_registers(decoder, 2, depth, Type::kB32, sources);
  half_sums ? read_half_sums(decoder, sources) : read_registers(decoder, 3, 4, Type::kF32, sources);
  const Value members = sources.emplace_back(decoder.constant(kAllLanes, Type::kB32));
  std::vector<Value> results = half_sums ? std::vector<Value>(4) : write_registers(decoder, 4);
  if (half_sums) std::ranges::generate(results, [&] { return decoder.temporary(Type::kF32); });
  decoder.meet(Meeting::kHere, members);
  decoder.emit(routine, results, sources,
               {.pipe = kTensorPipe,
                .count = 1,
                .multiply_adds = static_cast<uint16_t>(16 * 8 * 8 * depth)});
  if (half_sums) write_half_sums(decoder, results);
}

}  // namespace tctune::emulator
