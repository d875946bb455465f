#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "codegen/lang/program.h"

namespace tctune::reference {

enum class Pass : uint8_t {
  kRandom,         // values that use the whole precision of their type
  kSmallIntegers,  // values on which sums and products are exact, so that a lost term shows
};

inline constexpr std::array<Pass, 2> kPasses = {Pass::kRandom, Pass::kSmallIntegers};

// Fills `values` for the input at position `tensor` of Program::tensors, to suit the way the
// program uses it. The same arguments give the same bytes.
void generate_input(const lang::Program& program, int tensor, Pass pass, uint64_t seed,
                    std::span<std::byte> values);

}  // namespace tctune::reference
