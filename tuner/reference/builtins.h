#pragma once

#include <cstdint>
#include <string_view>

// CUDA's math functions on the CPU, with what is known of their errors.
namespace tctune::reference {

enum class Shape : uint8_t {
  kMonotonic,  // in each argument, or so on each side of zero
  kWavy,       // it turns or jumps, so only a narrow interval is judged by its ends
  kPoles,      // wavy, and unbounded at some points
};

// What --use_fast_math puts in place of a float32 function.
enum class FastForm : uint8_t {
  kSame,
  kAbsolute,     // a small absolute error is added
  kExponential,  // the error in ulps grows with the argument
  kPeriodic,     // the absolute error grows with the argument
  kTangent,
  kPower,
  kTanh,
};

struct Builtin {
  std::string_view name;
  double (*function)(double, double, double, double);  // ignores the arguments that it lacks
  // The largest errors in ulps. 0 is exact, and 0.5 is rounded correctly.
  double float_ulps = 0;
  double double_ulps = 0;
  Shape shape = Shape::kMonotonic;
  FastForm fast_form = FastForm::kSame;
  double largest_slope = 0;  // 0 if there is no such bound
  // Near its zeros the error is absolute and not relative. For float32, and 2^-19 of it for
  // float64.
  double absolute_error = 0;
};

// Throws std::logic_error for a name that the language lacks.
int find_builtin(std::string_view name);
const Builtin& builtin_at(int position);

// Compiled pipelines call these two. `single` tells that the arguments are float32 values.
double call_builtin(int32_t position, int32_t single, double a, double b, double c, double d);
// How far the result moves from `result` when each argument moves by up to its error.
double builtin_spread(int32_t position, int32_t single, double result, double a, double b, double c,
                      double d, double a_error, double b_error, double c_error, double d_error);

}  // namespace tctune::reference
