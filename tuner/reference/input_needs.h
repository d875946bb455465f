#pragma once

#include <optional>
#include <set>
#include <vector>

#include "codegen/lang/program.h"
#include "tuner/reference/structure.h"

// Which test values suit a program, found by following each use back to the inputs.
namespace tctune::reference {

struct InputNeeds {
  std::optional<Interval> range;  // it feeds a subscript, or is compared with an index
  bool positive = false;
  bool fraction = false;  // below 1 in magnitude
  bool above_one = false;
  bool becomes_float = false;  // an integer that float arithmetic uses
  double factors = 0;          // the length of the longest product that it is a factor of
  double offsets = 0;          // the same where it is added to something to make the factor
};

// One entry for each of Program::tensors. Those of inputs count.
std::vector<InputNeeds> input_needs(const lang::Program& program);

// The inputs whose test values are as likely to be negative as positive.
std::set<int> symmetric_inputs(const lang::Program& program);

// The largest magnitude of random values that keeps exponentials and half precision finite.
double random_scale(const lang::Program& program);

struct SmallIntegers {
  static constexpr int kOutlierFactor = 16;
  static constexpr int kOutlierRarity = 256;

  int largest = 1;
  int one_in = 1;             // of this many elements, all but one are zero
  bool has_outliers = false;  // rare elements that are a multiple of the largest
};

// The richest integers on which sums stay exact and a lost term survives rounding.
SmallIntegers small_integers(const lang::Program& program);

}  // namespace tctune::reference
