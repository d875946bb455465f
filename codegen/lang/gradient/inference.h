#pragma once

#include "codegen/lang/gradient/flow.h"

// The language's range inference, with sizes left as names. It must agree with ranges.h at every
// size at which a program is valid.
namespace tctune::lang::gradient {

// An index has a range that is not one formula for all sizes, or none that can be found.
class NeedsSizes : public std::runtime_error {
 public:
  explicit NeedsSizes(const std::string& index) : std::runtime_error(index) {}
};

// Gives `solved`, and a range for each of `open` that the reads in `bounding` settle. An index that
// is also in `left` is never negative. Throws NeedsSizes.
Ranges infer_ranges(const Flow& flow, const Formulas& bounding, Ranges solved, Formulas open,
                    const Formulas& left);

// The same arithmetic in int32, if it reads nothing and only int64 has a part in it besides.
Formula without_widening(const Formula& subscript);

}  // namespace tctune::lang::gradient
