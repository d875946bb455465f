// Shuffles, votes, reductions and barriers. The runner brings the members of a warp-wide
// instruction together before it is executed.
#include <algorithm>

#include "tuner/emulator/instructions/instructions.h"
#include "tuner/emulator/instructions/lanewise.h"

namespace tctune::emulator {
namespace {

enum Shuffle : uint8_t { kUp, kDown, kButterfly, kIndex };
enum Vote : uint8_t { kAll, kAny, kUniform, kBallot };
enum Reduction : uint8_t { kAdd, kMin, kMax, kAnd, kOr, kXor };

// Each lane must name itself, and no live lane that is left out of the instruction.
const PerLane<Mask>& check_members(const Warp& warp, Slot slot, Mask mask) {
  const PerLane<Mask>& members = warp.lanes<Mask>(slot);
  const Mask absent = warp.live & ~mask;
  Mask bad = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    bad |=
        kLaneBit[lane] & -Mask{((members[lane] & absent) | (~members[lane] & kLaneBit[lane])) != 0};
  }
  if ((bad & mask) == 0) return members;
  throw LaneFault{FaultKind::kBarrier, std::countr_zero(bad & mask),
                  "gives a member mask that differs from the lanes that execute the instruction"};
}

// Slots: the value and whether its lane was in range; the source, lane, bounds and members.
template <Shuffle kShuffle>
void shuffle(Warp& warp, const Instruction& instruction, Mask mask) {
  const auto& slots = instruction.slots;
  check_members(warp, slots[5], mask);
  PerLane<int32_t> origins;
  Mask in_range = 0;
  for (int32_t lane = 0; lane < kLanes; ++lane) {
    const int32_t step = warp.lanes<int32_t>(slots[3])[lane] & 31;
    const int32_t bounds = warp.lanes<int32_t>(slots[4])[lane];
    const int32_t segment = bounds >> 8 & 31;
    const int32_t limit = (lane & segment) | (bounds & 31 & ~segment);
    const int32_t origin = kShuffle == kUp          ? lane - step
                           : kShuffle == kDown      ? lane + step
                           : kShuffle == kButterfly ? lane ^ step
                                                    : (lane & segment) | (step & ~segment);
    const bool valid = kShuffle == kUp ? origin >= limit : origin <= limit;
    origins[lane] = valid ? origin : lane;
    in_range |= kLaneBit[lane] & -Mask{valid};
  }
  // What comes from a lane that takes no part is undefined, so it is made a NaN.
  PerLane<uint32_t> offered = warp.lanes<uint32_t>(slots[2]);
  for_each_lane(~mask, [&](int lane) { offered[lane] = 0xffffffff; });
  PerLane<uint32_t> values;
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = offered[origins[lane]];
  warp.set(slots[0], values, mask);
  warp.set_predicate(slots[1], in_range, mask);
}

void vote(Warp& warp, const Instruction& instruction, Mask mask) {
  const PerLane<Mask>& members = check_members(warp, instruction.slots[2], mask);
  const Mask votes = warp.predicate(instruction.slots[1]);
  const int kind = instruction.mode.variant;
  PerLane<Mask> ballots;
  Mask results = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    const Mask voters = members[lane] & mask;
    ballots[lane] = votes & voters;
    const bool all = ballots[lane] == voters;
    const bool any = ballots[lane] != 0;
    if (kind == kAll ? all : kind == kAny ? any : all || !any) results |= kLaneBit[lane];
  }
  if (kind == kBallot) return warp.set(instruction.slots[0], ballots, mask);
  warp.set_predicate(instruction.slots[0], results, mask);
}

// Slots: the matching lanes and whether all match; the value and the members.
template <typename W>
void match(Warp& warp, const Instruction& instruction, Mask mask) {
  const PerLane<Mask>& members = check_members(warp, instruction.slots[3], mask);
  const PerLane<W>& values = warp.lanes<W>(instruction.slots[2]);
  PerLane<Mask> matches{};
  Mask unanimous = 0;
  for_each_lane(mask, [&](int lane) {
    for_each_lane(members[lane] & mask, [&](int other) {
      if (values[other] == values[lane]) matches[lane] |= kLaneBit[other];
    });
    if (matches[lane] == (members[lane] & mask)) {
      unanimous |= kLaneBit[lane];
    } else if (instruction.mode.variant == kAll) {
      matches[lane] = 0;
    }
  });
  warp.set(instruction.slots[0], matches, mask);
  warp.set_predicate(instruction.slots[1], unanimous, mask);
}

uint32_t combine(uint32_t a, uint32_t b, const Mode& mode) {
  const bool less = integer_value(a, mode.type) < integer_value(b, mode.type);
  return std::array{a + b, less ? a : b, less ? b : a, a & b, a | b, a ^ b}[mode.variant];
}

void reduce(Warp& warp, const Instruction& instruction, Mask mask) {
  const PerLane<Mask>& members = check_members(warp, instruction.slots[2], mask);
  const PerLane<uint32_t>& values = warp.lanes<uint32_t>(instruction.slots[1]);
  PerLane<uint32_t> results{};
  for (Mask left = mask; left != 0;) {
    const int first = std::countr_zero(left);
    const Mask group = members[first] & mask;
    uint32_t total = values[first];
    for_each_lane(group & ~kLaneBit[first],
                  [&](int lane) { total = combine(total, values[lane], instruction.mode); });
    for_each_lane(group, [&](int lane) { results[lane] = total; });
    left &= ~group;
  }
  warp.set(instruction.slots[0], results, mask);
}

void read_active_mask(Warp& warp, const Instruction& instruction, Mask mask) {
  warp.broadcast(instruction.slots[0], mask, mask);
}

void sync_warp(Warp& warp, const Instruction& /*instruction*/, Mask /*mask*/) {
  warp.block->shared.sync_warp(warp.index);
}

void cast_votes(Warp& warp, const Instruction& instruction, Mask mask) {
  warp.cast.yes += std::popcount(warp.predicate(instruction.slots[0]) & mask);
  warp.cast.all += std::popcount(mask);
}

void read_tally(Warp& warp, const Instruction& instruction, Mask mask) {
  const auto [yes, all] = warp.tally;
  if (instruction.mode.variant == kBallot) return warp.broadcast(instruction.slots[0], yes, mask);
  const bool holds = instruction.mode.variant == kAll ? yes == all : yes != 0;
  warp.set_predicate(instruction.slots[0], holds ? kAllLanes : 0, mask);
}

// The first operand, which is `value` or `value|predicate`.
std::vector<Value> write_pair(Decoder& decoder) {
  const ptx::Operand& results = decoder.operand(0);
  if (results.kind != ptx::Operand::kPair) {
    return {decoder.write(0, Type::kB32), decoder.temporary(Type::kPred)};
  }
  return {decoder.write(results.elements[0], Type::kB32),
          decoder.write(results.elements[1], Type::kPred)};
}

// The operands after the first have the types given, and then come the members.
void emit_together(Decoder& decoder, Routine routine, std::vector<Value> results,
                   std::initializer_list<Type> types, Pipe pipe, Mode mode = {}) {
  decoder.require(decoder.take("sync"));
  decoder.expect_operands(types.size() + 2, types.size() + 2);
  std::vector<Value> sources;
  for (const Type type : types) sources.push_back(decoder.read(sources.size() + 1, type));
  const Value members = sources.emplace_back(decoder.read(types.size() + 1, Type::kB32));
  decoder.meet(Meeting::kHere, members);
  decoder.emit(routine, std::move(results), std::move(sources), {pipe, 1}, mode);
}

uint8_t take_kind(Decoder& decoder, std::initializer_list<std::string_view> names) {
  const int kind = decoder.take_any(names);
  decoder.require(kind >= 0);
  return kind;
}

}  // namespace

bool decode_warp_wide(Decoder& decoder) {
  constexpr Type kWord = Type::kB32;
  const std::string_view opcode = decoder.opcode();
  if (opcode == "shfl") {
    constexpr std::array kRoutines = {kBothWays<shuffle<kUp>>, kBothWays<shuffle<kDown>>,
                                      kBothWays<shuffle<kButterfly>>, kBothWays<shuffle<kIndex>>};
    const Routine routine = kRoutines[take_kind(decoder, {"up", "down", "bfly", "idx"})];
    decoder.require(decoder.take("b32"));
    emit_together(decoder, routine, write_pair(decoder), {kWord, kWord, kWord}, kMemoryPipe);
  } else if (opcode == "vote") {
    const uint8_t kind = take_kind(decoder, {"all", "any", "uni", "ballot"});
    const Type type = decoder.take_type();
    decoder.require(type == (kind == kBallot ? kWord : Type::kPred));
    emit_together(decoder, {vote}, {decoder.write(0, type)}, {Type::kPred}, kIntegerPipe,
                  {.variant = kind});
  } else if (opcode == "match") {
    const Mode mode{.type = decoder.take_type(), .variant = take_kind(decoder, {"all", "any"})};
    const Routine routine =
        for_word(mode.type, []<typename W>(W) -> Routine { return {match<W>}; });
    emit_together(decoder, routine, write_pair(decoder), {mode.type}, kSpecialPipe, mode);
  } else if (opcode == "redux") {
    const Mode mode{.type = decoder.take_type(),
                    .variant = take_kind(decoder, {"add", "min", "max", "and", "or", "xor"})};
    decoder.require(is_integer(mode.type) && bytes_of(mode.type) == 4);
    emit_together(decoder, {reduce}, {decoder.write(0, kWord)}, {kWord}, kSpecialPipe, mode);
  } else if (opcode == "activemask") {
    decoder.require(decoder.take("b32"));
    decoder.emit_plain({read_active_mask}, kWord, {}, kOneInteger);
  } else {
    return false;
  }
  return true;
}

void decode_barrier(Decoder& decoder) {
  enum Kind { kSync, kArrive, kReduce };
  decoder.take("cta");
  const bool aligned = decoder.take("aligned") || decoder.opcode() == "bar";
  const uint8_t kind = take_kind(decoder, {"sync", "arrive", "red"});
  if (decoder.take("warp")) {
    const Value members = decoder.read(0, Type::kB32);
    decoder.meet(Meeting::kAnyWarpSync, members);
    decoder.emit({sync_warp}, {}, {members}, kFree);
    return;
  }
  // A reduction's result comes before the number and the thread count, and its vote after them.
  const size_t first = kind == kReduce ? 1 : 0;
  decoder.expect_operands(1 + 2 * first, 2 + 2 * first);
  if (kind == kReduce) {
    decoder.emit({cast_votes}, {}, {decoder.read(decoder.operand_count() - 1, Type::kPred)}, kFree);
  }
  const bool counted = decoder.operand_count() == 2 + 2 * first;
  const Value number = decoder.read(first, Type::kU32);
  const Value threads =
      counted ? decoder.read(first + 1, Type::kU32) : decoder.constant(0, Type::kU32);
  Node& node = decoder.builder().node();
  node.condition = number;
  node.threads = threads;
  node.aligned = aligned;
  decoder.builder().fall_through(kind == kArrive ? Exit::kArrive : Exit::kBarrier, decoder.line());
  if (kind != kReduce) return;
  const uint8_t vote = std::array{kAll, kAny, kBallot}[take_kind(decoder, {"and", "or", "popc"})];
  const Type type = decoder.take_type();
  decoder.require(type == (vote == kBallot ? Type::kU32 : Type::kPred));
  decoder.emit({read_tally}, {decoder.write(0, type)}, {}, kOneInteger, {.variant = vote});
}

}  // namespace tctune::emulator
