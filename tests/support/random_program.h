#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace tctune::testing {

enum class ProgramFamily : uint8_t {
  kContraction,  // two operands with permuted indices and batch axes, and often an epilogue
  kRows,         // reductions over a row that feed each other, as in softmax and the norms
  kWindow,       // convolutions and pooling, with strides, dilation and guarded padding
  kMixed,        // a few statements of any kind and type
};

struct RandomProgram {
  std::string source;
  std::map<std::string, int64_t> sizes;
  ProgramFamily family = ProgramFamily::kMixed;
};

// A valid TC program for property tests; the seed decides it. Sizes are small and mostly awkward,
// and in about one program of four they are multiples of 8. No statement takes much over 100,000
// steps.
//
// Its results can be compared within a tolerance: builtins stay inside their domains, and only
// exact values are compared, rounded to integers or used as subscripts.
RandomProgram random_program(uint64_t seed);
RandomProgram random_program(uint64_t seed, ProgramFamily family);

}  // namespace tctune::testing
