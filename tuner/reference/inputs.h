#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "codegen/lang/program.h"
#include "tuner/reference/input_needs.h"

namespace tctune::reference {

enum class Pass : uint8_t {
  kRandom,         // values that use the whole precision of their type
  kSmallIntegers,  // values on which sums and products are exact, so that a lost term shows
};

inline constexpr std::array<Pass, 2> kPasses = {Pass::kRandom, Pass::kSmallIntegers};

// Test inputs that suit the way a program uses them. It must not outlive the program.
class InputGenerator {
 public:
  explicit InputGenerator(const lang::Program& program);

  // Fills `values` for the input at position `tensor` of Program::tensors. The same arguments give
  // the same bytes.
  void fill(int tensor, Pass pass, uint64_t seed, std::span<std::byte> values) const;

 private:
  const lang::Program& program_;
  std::vector<InputNeeds> needs_;
  double scale_;
  SmallIntegers integers_;
};

}  // namespace tctune::reference
