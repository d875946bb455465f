#pragma once

#include <string>
#include <vector>

#include "codegen/lang/front_end.h"

// Reverse-mode differentiation, from TC to TC. See docs/gradients.md.
namespace tctune::lang {

struct GradientOptions {
  std::vector<std::string> wrt;  // all float inputs if empty
  bool save = false;
};

struct GradientName {
  std::string tensor;
  std::string gradient;
};

// The fields of a v1::DifferentiateResponse.
struct Gradient {
  std::string source;
  std::string name;
  std::string forward_name;
  std::vector<std::string> saved;
  std::vector<GradientName> output_gradients;
  std::vector<GradientName> input_gradients;
  std::vector<std::string> warnings;
};

// The problem has all its sizes or none. Pure and thread-safe, and throws InputError.
Gradient differentiate(const PlainProblem& problem, const GradientOptions& options = {});
Gradient differentiate(const v1::Problem& problem, const GradientOptions& options = {});

}  // namespace tctune::lang
