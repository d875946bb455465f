#include "tuner/emulator/instructions/instructions.h"

#include <algorithm>
#include <atomic>

#include "tuner/emulator/machine/warp.h"

namespace tctune::emulator {
namespace {

void trap(Warp& /*warp*/, const Instruction& instruction, Mask mask) {
  throw LaneFault{FaultKind::kTrap, std::countr_zero(mask),
                  instruction.mode.variant != 0 ? "fails an assertion" : "traps"};
}

void fence(Warp& /*warp*/, const Instruction& /*instruction*/, Mask /*mask*/) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

void decode_fence(Decoder& decoder) {
  decoder.ignore({"sc", "acq", "release", "cta", "gl", "gpu", "sys", "proxy", "async", "shared"});
  decoder.emit({fence}, {}, {}, {kMemoryPipe, 1});
}

// For instructions that change only when things happen.
void decode_hint(Decoder& decoder) { decoder.ignore({""}); }

struct Family {
  std::string_view opcode;
  void (*decode)(Decoder&);
};

constexpr Family kFamilies[] = {
    {"mov", decode_move},
    {"ld", decode_load},
    {"st", decode_store},
    {"cvt", decode_convert},
    {"cvta", decode_convert_address},
    {"isspacep", decode_is_space},
    {"ldu", decode_load},
    {"atom", decode_atomic},
    {"red", decode_atomic},
    {"cp", decode_async_copy},
    {"ldmatrix", decode_load_matrix},
    {"stmatrix", decode_store_matrix},
    {"mma", decode_multiply_matrices},
    {"trap", decode_trap},
    {"brkpt", decode_trap},
    {"membar", decode_fence},
    {"fence", decode_fence},
    {"prefetch", decode_hint},
    {"prefetchu", decode_hint},
    {"nanosleep", decode_hint},
    {"createpolicy", decode_hint},
    {"griddepcontrol", decode_hint},
};

}  // namespace

void decode_instruction(Decoder& decoder) {
  const auto family = std::ranges::find(kFamilies, decoder.opcode(), &Family::opcode);
  if (family != std::end(kFamilies)) return family->decode(decoder);
  if (decode_selection(decoder) || decode_warp_wide(decoder)) return;
  const Type type = decoder.take_type();
  decoder.require(is_float(type) ? decode_floating(decoder, type)
                                 : decode_bits(decoder, type) || decode_integer(decoder, type));
}

void decode_trap(Decoder& decoder) { decoder.emit({trap}, {}, {}, kFree); }

void decode_external_call(Decoder& decoder, std::string_view name) {
  if (name == "__assertfail") {
    decoder.emit({trap}, {}, {}, kFree, {.variant = 1});
  } else if (name != "vprintf") {  // a kernel's printing is dropped
    ptx::throw_unsupported(decoder.line(),
                           "a call of " + std::string(name) + ", which the module does not define");
  }
}

}  // namespace tctune::emulator
