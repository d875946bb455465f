#pragma once

#include <map>
#include <string>

#include "tuner/measure/device.h"

// Candidates written by hand. `defect` is a macro of the kernel that plants a fault, or empty.
namespace tctune::measure {

// Compiles `source` under a manifest that has the given JSON members, and format and arch.
v1::Bundle compile_by_hand(const std::string& source, const std::string& members);

v1::Problem problem_of(const std::string& source, const std::map<std::string, int64_t>& sizes);

// Y = 2X + 1 in tiles of 4 by 64, which pass through shared memory.
EvaluationRequest tiled_candidate(int rows, int columns, const std::string& defect = "");

// A reduction of each column, in eight parts and then a second launch. `operation` is + or min.
EvaluationRequest split_candidate(int rows, int columns, const std::string& operation,
                                  const std::string& defect = "");

// Y(i) = `value`, an expression in both TC and C over the int32 X(i), as the given types. Blocks
// stride over the elements.
EvaluationRequest strided_candidate(int elements, const std::string& dtype,
                                    const std::string& c_type, const std::string& value,
                                    const std::string& defect = "");

}  // namespace tctune::measure
