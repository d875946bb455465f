// mov, special registers, and conversions between address spaces.
#include <algorithm>

#include "tuner/emulator/instructions/instructions.h"
#include "tuner/emulator/instructions/lanewise.h"

namespace tctune::emulator {
namespace {

// clang-format off
enum Special : uint8_t {
  kThread, kBlockSize = 3, kBlock = 6, kGridSize = 9,
  kLane = 12, kLanesEqual, kLanesBelow, kLanesUpTo, kLanesAbove, kLanesFrom,
  kWarp, kWarpCount, kWarpSize, kDynamicShared, kClock, kMultiprocessor, kMultiprocessorCount,
};

constexpr std::array<std::string_view, 25> kSpecialNames = {
  "%tid.x", "%tid.y", "%tid.z", "%ntid.x", "%ntid.y", "%ntid.z",
  "%ctaid.x", "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z",
  "%laneid", "%lanemask_eq", "%lanemask_lt", "%lanemask_le", "%lanemask_gt", "%lanemask_ge",
  "%warpid", "%nwarpid", "WARP_SZ", "%dynamic_smem_size", "%clock", "%smid", "%nsmid",
};
// clang-format on

uint32_t special_value(const Warp& warp, int special, int lane) {
  const BlockState& block = *warp.block;
  const auto axis = [&](Dim3 size) { return std::array{size.x, size.y, size.z}[special % 3]; };
  if (special < kBlock) return axis(block.launch.block);
  if (special < kGridSize) return axis(block.index);
  if (special < kLane) return axis(block.launch.grid);
  const Mask bit = kLaneBit[lane];
  // clang-format off
  switch (special) {
    case kLane: return lane;
    case kLanesEqual: return bit;
    case kLanesBelow: return bit - 1;
    case kLanesUpTo: return bit | (bit - 1);
    case kLanesAbove: return ~(bit | (bit - 1));
    case kLanesFrom: return ~(bit - 1);
    case kWarp: return warp.index;
    case kWarpCount: return 64;
    case kWarpSize: return kLanes;
    case kDynamicShared: return block.launch.dynamic_shared_bytes;
    case kClock: return block.clock;
    case kMultiprocessor: return 0;
    default: return 1;
  }
  // clang-format on
}

void read_special(Warp& warp, const Instruction& instruction, Mask mask) {
  const int special = instruction.mode.variant;
  const Slot result = instruction.slots[0];
  if (special < kBlockSize) return warp.set(result, warp.thread_index[special], mask);
  if (special < kLane || special > kLanesFrom) {
    return warp.broadcast(result, special_value(warp, special, 0), mask);
  }
  for_each_lane(mask, [&](int lane) {
    warp.lanes<uint32_t>(result)[lane] = special_value(warp, special, lane);
  });
}

void move_predicate(Warp& warp, const Instruction& instruction, Mask mask) {
  warp.set_predicate(instruction.slots[0], warp.predicate(instruction.slots[1]), mask);
}

Type piece_type(Decoder& decoder, Type whole, size_t pieces) {
  if ((pieces != 2 && pieces != 4) || bytes_of(whole) < pieces) {
    decoder.malformed("cannot split its type so");
  }
  const uint32_t bytes = bytes_of(whole) / pieces;
  return bytes == 4 ? Type::kB32 : bytes == 2 ? Type::kB16 : Type::kB8;
}

// Joins two pieces of `type` into one of twice the size.
void emit_join(Decoder& decoder, Value result, Value low, Value high, Type type) {
  Routine routine = pack_halves_routine();
  if (type == Type::kB32) {
    routine = vectorised([](uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; });
  } else if (type == Type::kB8) {
    routine = scalar([](uint8_t low, uint8_t high) -> uint32_t { return high << 8 | low; });
  }
  decoder.emit(routine, {result}, {low, high}, type == Type::kB32 ? kFree : kOneInteger);
}

void decode_pack(Decoder& decoder, Type type) {
  const std::vector<ptx::Operand>& pieces = decoder.operand(1).elements;
  Type piece = piece_type(decoder, type, pieces.size());
  std::vector<Value> values;
  values.reserve(pieces.size());
  for (const ptx::Operand& operand : pieces) values.push_back(decoder.read(operand, piece));
  if (values.size() == 4) {
    const std::vector<Value> halves = {decoder.temporary(Type::kB32),
                                       decoder.temporary(Type::kB32)};
    emit_join(decoder, halves[0], values[0], values[1], piece);
    emit_join(decoder, halves[1], values[2], values[3], piece);
    values = halves;
    piece = piece_type(decoder, type, 2);
  }
  emit_join(decoder, decoder.write(0, type), values[0], values[1], piece);
}

void decode_unpack(Decoder& decoder, Type type) {
  const std::vector<ptx::Operand>& pieces = decoder.operand(0).elements;
  const Type piece = piece_type(decoder, type, pieces.size());
  const Value whole = decoder.read(1, type);
  const Routine routine = for_word(type, []<typename W>(W) {
    return vectorised([](W a, Mode mode) -> uint32_t { return a >> mode.variant; });
  });
  for (size_t index = 0; index < pieces.size(); ++index) {
    decoder.emit(routine, {decoder.write(pieces[index], piece)}, {whole}, kFree,
                 {.variant = static_cast<uint8_t>(8 * bytes_of(piece) * index)});
  }
}

Space take_space(Decoder& decoder) {
  constexpr std::array kSpaces = {Space::kGlobal, Space::kShared, Space::kShared,
                                  Space::kLocal,  Space::kConst,  Space::kParam};
  const int space =
      decoder.take_any({"global", "shared", "shared::cta", "local", "const", "param"});
  decoder.require(space >= 0);
  return kSpaces[space];
}

}  // namespace

Routine move_routine(Type type) {
  if (type == Type::kPred) return {move_predicate};
  return for_word(type, []<typename W>(W) { return vectorised([](W a) { return a; }); });
}

Routine pack_halves_routine() {
  return vectorised([](uint32_t low, uint32_t high) { return high << 16 | (low & 0xffff); });
}

Routine resize_routine(Type from) {
  if (from == Type::kU64) return vectorised([](uint64_t a) -> uint32_t { return a; });
  if (from == Type::kS32) return vectorised([](int32_t a) -> int64_t { return a; });
  return vectorised([](uint32_t a) -> uint64_t { return a; });
}

std::optional<Value> read_special_register(Decoder& decoder, std::string_view name) {
  if (name == "%clock64" || name == "%globaltimer") name = "%clock";
  const auto found = std::ranges::find(kSpecialNames, name);
  if (found == kSpecialNames.end()) {
    if (name.find("cluster") == std::string_view::npos) return std::nullopt;
    ptx::throw_unsupported(decoder.line(), "clusters (" + std::string(name) + ")");
  }
  const Value value = decoder.temporary(Type::kU32);
  const auto special = static_cast<uint8_t>(found - kSpecialNames.begin());
  decoder.emit(kBothWays<read_special>, {value}, {}, {kControlPipe, 1}, {.variant = special});
  return value;
}

void decode_move(Decoder& decoder) {
  const Type type = decoder.take_type();
  decoder.expect_operands(2, 2);
  if (decoder.operand(0).elements.size() > 1) return decode_unpack(decoder, type);
  if (decoder.operand(1).elements.size() > 1) return decode_pack(decoder, type);
  decoder.emit_plain(move_routine(type), type, {type}, kFree);
}

void decode_convert_address(Decoder& decoder) {
  const bool from_generic = decoder.take("to");
  const uint64_t window = window_of(take_space(decoder));
  decoder.require(decoder.take_type() == Type::kU64);
  decoder.expect_operands(2, 2);
  decoder.emit(
      vectorised([](uint64_t address, uint64_t shift) { return address + shift; }),
      {decoder.write(0, Type::kU64)},
      {decoder.read(1, Type::kU64), decoder.constant(from_generic ? -window : window, Type::kU64)},
      kFree);
}

void decode_is_space(Decoder& decoder) {
  const Space space = take_space(decoder);
  decoder.require(space != Space::kConst);
  const Routine routine = scalar([](uint64_t address, Mode mode) {
    const Space space = static_cast<Space>(mode.variant);
    if (space == Space::kGlobal) return address < kSharedWindow;
    return address >> 32 == (space == Space::kParam ? kParameterWindow : window_of(space)) >> 32;
  });
  decoder.emit_plain(routine, Type::kPred, {Type::kU64}, kOneInteger,
                     {.variant = static_cast<uint8_t>(space)});
}

}  // namespace tctune::emulator
