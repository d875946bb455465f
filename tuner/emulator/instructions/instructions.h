#pragma once

#include <optional>
#include <string_view>

#include "tuner/emulator/decode/decoder.h"

// The instruction set. Each file holds a family: how it is decoded, what it does and what it costs.
namespace tctune::emulator {

// Decodes any instruction but a branch, a call or a barrier.
void decode_instruction(Decoder& decoder);

// Each of these returns false if the opcode is not of its family.
bool decode_integer(Decoder& decoder, Type type);
bool decode_bits(Decoder& decoder, Type type);
bool decode_floating(Decoder& decoder, Type type);
bool decode_selection(Decoder& decoder);
bool decode_warp_wide(Decoder& decoder);

void decode_move(Decoder& decoder);
void decode_convert(Decoder& decoder);
void decode_convert_address(Decoder& decoder);
void decode_is_space(Decoder& decoder);
void decode_load(Decoder& decoder);
void decode_store(Decoder& decoder);
void decode_atomic(Decoder& decoder);
void decode_async_copy(Decoder& decoder);
void decode_load_matrix(Decoder& decoder);
void decode_store_matrix(Decoder& decoder);
void decode_multiply_matrices(Decoder& decoder);
void decode_barrier(Decoder& decoder);
void decode_trap(Decoder& decoder);
// A function that the module declares but the driver supplies.
void decode_external_call(Decoder& decoder, std::string_view name);

// Emits the reading of a register such as %tid.x into a new value, if `name` is one.
std::optional<Value> read_special_register(Decoder& decoder, std::string_view name);

// Routines that several families emit.
enum class Logic { kAnd, kOr, kXor };
Routine logic_routine(Logic logic, Type type);
Routine move_routine(Type type);
// From the low half and the high one.
Routine pack_halves_routine();
// From kU64 it narrows, and from kU32 or kS32 it widens.
Routine resize_routine(Type from);

// What turns an address within `space` into a generic one.
constexpr uint64_t window_of(Space space) {
  if (space == Space::kShared) return kSharedWindow;
  return space == Space::kLocal ? kLocalWindow : 0;
}

}  // namespace tctune::emulator
