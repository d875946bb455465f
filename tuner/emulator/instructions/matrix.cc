// ldmatrix, stmatrix and mma.
//
// A register holds an 8x8 block of 16-bit elements, or an 8x4 block of 32-bit ones, in row-major
// order: lane l has the (l % 4)th word of row l / 4. B's blocks are transposed, so their rows are
// its columns. A's registers go down first and then along k; B's go along k. Of a float32
// accumulator's four registers, lane l has columns 2 * (l % 4) and the next of row l / 4, and then
// the same of the row 8 further down.
#include <immintrin.h>

#include <algorithm>
#include <cstring>

#include "tuner/emulator/instructions/access.h"
#include "tuner/emulator/instructions/half.h"

namespace tctune::emulator {
namespace {

constexpr uint32_t kRowBytes = 16;

// Three rounds of interleaving the upper rows with the lower ones transpose eight rows.
PerLane<uint32_t> transpose(const PerLane<uint32_t>& block) {
  using Rows = std::array<FourWords, 8>;
  Rows rows = std::bit_cast<Rows>(block);
  _Pragma("GCC unroll 3") for (int round = 0; round < 3; ++round) {
    const Rows old = rows;
    _Pragma("GCC unroll 4") for (int row = 0; row < 4; ++row) {
      rows[2 * row] = FourWords(_mm_unpacklo_epi16(__m128i(old[row]), __m128i(old[row + 4])));
      rows[2 * row + 1] = FourWords(_mm_unpackhi_epi16(__m128i(old[row]), __m128i(old[row + 4])));
    }
  }
  return std::bit_cast<PerLane<uint32_t>>(rows);
}

// Each group of eight lanes gives the addresses of one block's rows.
SharedAccess rows_of(Warp& warp, const Instruction& instruction, Slot base, Mask mask) {
  require_whole_warp(mask);
  return {addresses_at<uint32_t>(warp, base, instruction.offset),
          kAllLanes >> (kLanes - 8 * instruction.mode.variant), warp.index, kRowBytes};
}

// Mode::variant is the number of blocks.
template <bool kTransposed>
void load_blocks(Warp& warp, const Instruction& instruction, Mask mask) {
  const int blocks = instruction.mode.variant;
  const SharedAccess access = rows_of(warp, instruction, instruction.slots[blocks], mask);
  SharedMemory& shared = warp.block->shared;
  shared.count(shared.read(access, {}).separate);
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
  SharedMemory& shared = warp.block->shared;
  const SharedAccess access = rows_of(warp, instruction, instruction.slots[0], mask);
  shared.count(shared.write(access, reinterpret_cast<const std::byte*>(blocks.data())).separate);
}

// The tensor cores ignore the low bits of a tf32 operand.
constexpr uint32_t kTf32Bits = 0xffffe000;

template <Type kType>
constexpr int kBlockDepth = kType == Type::kTf32 ? 4 : 8;

template <Type kType>
float element(const PerLane<uint32_t>& block, int row, int k) {
  if (kType == Type::kTf32) return std::bit_cast<float>(block[4 * row + k] & kTf32Bits);
  return from_half<kType == Type::kBf16>(block[4 * row + k / 2] >> k % 2 * 16);
}

// D = A * B + C for 16x8 results in float32. Slots: D, A, B, C. kBlocks is B's registers.
// The products are exact, and are added in the order of k with rounding to nearest.
template <Type kType, int kBlocks>
void multiply(Warp& warp, const Instruction& instruction, Mask mask) {
  require_whole_warp(mask);
  const auto source = [&](int index) -> auto& {
    return warp.lanes<uint32_t>(instruction.slots[4 + index]);
  };
  std::array<PerLane<float>, 4> sums;
  for (int part = 0; part < 4; ++part) {
    sums[part] = std::bit_cast<PerLane<float>>(source(3 * kBlocks + part));
    for (int block = 0; block < kBlocks; ++block) {
      for (int k = 0; k < kBlockDepth<kType>; ++k) {
        for (int lane = 0; lane < kLanes; ++lane) {
          sums[part][lane] +=
              element<kType>(source(2 * block + part / 2), lane / 4, k) *
              element<kType>(source(2 * kBlocks + block), lane % 4 * 2 + part % 2, k);
        }
      }
    }
  }
  for (int part = 0; part < 4; ++part) warp.lanes<float>(instruction.slots[part]) = sums[part];
}

// Widens a block to float32, in the same order.
template <Type kType>
[[gnu::target("avx2,f16c")]] void widen(const PerLane<uint32_t>& block, float* values) {
  _Pragma("GCC unroll 8") for (int part = 0; part < kBlockDepth<kType>; ++part) {
    const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(&block[4 * part]));
    __m256 wide = _mm256_cvtph_ps(halves);
    if (kType == Type::kBf16) wide = __m256(_mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
    if (kType == Type::kTf32) {
      wide = _mm256_and_ps(_mm256_loadu_ps(reinterpret_cast<const float*>(&block[8 * part])),
                           __m256(_mm256_set1_epi32(kTf32Bits)));
    }
    _mm256_storeu_ps(values + 8 * part, wide);
  }
}

// Turns a block of B into rows along k, with the even columns first, as the accumulator has them.
template <Type kType>
PerLane<uint32_t> rows_along_k(const PerLane<uint32_t>& block) {
  PerLane<uint32_t> sorted;
  _Pragma("GCC unroll 8") for (int place = 0; place < 8; ++place) {
    const uint32_t* column = &block[4 * (place % 4 * 2 + place / 4)];
    if (kType != Type::kTf32) std::memcpy(&sorted[4 * place], column, kRowBytes);
    for (int k = 0; kType == Type::kTf32 && k < 4; ++k) sorted[8 * k + place] = column[k];
  }
  return kType == Type::kTf32 ? sorted : transpose(sorted);
}

// The same as multiply(), with eight rows of sums in vector registers.
template <Type kType, int kBlocks>
[[gnu::target("avx2,fma,f16c"), gnu::flatten]] void multiply_with_avx2(
    Warp& warp, const Instruction& instruction, Mask mask) {
  constexpr int kDepth = kBlockDepth<kType>;
  require_whole_warp(mask);
  const Slot* const slots = instruction.slots.data();
  alignas(32) float a[2 * kBlocks][8 * kDepth];
  alignas(32) float b[kBlocks][kDepth * 8];
  for (int block = 0; block < 2 * kBlocks; ++block)
    widen<kType>(warp.lanes<uint32_t>(slots[4 + block]), a[block]);
  for (int block = 0; block < kBlocks; ++block) {
    widen<kType>(rows_along_k<kType>(warp.lanes<uint32_t>(slots[4 + 2 * kBlocks + block])),
                 b[block]);
  }
  for (int down = 0; down < 2; ++down) {
    const float* even = warp.lanes<float>(slots[4 + 3 * kBlocks + 2 * down]).data();
    const float* odd = warp.lanes<float>(slots[5 + 3 * kBlocks + 2 * down]).data();
    __m256 sums[8];
    _Pragma("GCC unroll 8") for (int row = 0; row < 8; ++row) sums[row] =
        _mm256_loadu2_m128(odd + 4 * row, even + 4 * row);
    for (int block = 0; block < kBlocks; ++block) {
      for (int k = 0; k < kDepth; ++k) {
        const __m256 factors = _mm256_load_ps(&b[block][8 * k]);
        const float* column = &a[2 * block + down][k];
        _Pragma("GCC unroll 8") for (int row = 0; row < 8; ++row) {
          sums[row] = _mm256_fmadd_ps(_mm256_set1_ps(column[kDepth * row]), factors, sums[row]);
        }
      }
    }
    float* new_even = warp.lanes<float>(slots[2 * down]).data();
    float* new_odd = warp.lanes<float>(slots[2 * down + 1]).data();
    _Pragma("GCC unroll 8") for (int row = 0; row < 8; ++row)
        _mm256_storeu2_m128(new_odd + 4 * row, new_even + 4 * row, sums[row]);
  }
}

template <Type kType>
Routine multiply_routine(int blocks) {
  if (blocks == 1) return {multiply<kType, 1>, multiply_with_avx2<kType, 1>};
  return {multiply<kType, 2>, multiply_with_avx2<kType, 2>};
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
