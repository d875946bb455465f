#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "codegen/lang/program.h"

// Reductions that are split across blocks. `type` is never bool or a 16-bit float.
namespace tctune::measure {

// Eight bytes that repeat the reduction's identity.
uint64_t identity_pattern(lang::Reduction reduction, ScalarType type);

// Fills `combined` from `parts` runs of its length, which start `stride` bytes apart at `first`.
void combine_parts(lang::Reduction reduction, ScalarType type, const std::byte* first,
                   size_t stride, int parts, std::span<std::byte> combined);

}  // namespace tctune::measure
