#pragma once

#include <set>

#include "codegen/lang/gradient/domain.h"
#include "codegen/lang/program.h"

namespace tctune::lang::gradient {

// A tensor, or one version of a tensor that is updated.
struct Variable {
  std::string name;  // the one that it would like
  ScalarType type = ScalarType::kFloat32;
  Formulas shape;
  std::vector<std::string> index_names;  // of the left side that writes it, if one does
};

// A statement with all its ranges stated.
struct Step {
  int tensor = 0;
  Ranges left;
  Ranges reduced;  // the value mentions each
  Reduction reduction = Reduction::kNone;
  bool accumulates = false;  // `+=`, which only a gradient's steps use
  Formula value;
  int offset = 0;  // of the statement that it comes from
};

// A program for all sizes. As in a lang::Program, an update writes a new tensor.
struct Flow {
  std::vector<Variable> tensors;  // the inputs come first
  size_t input_count = 0;
  std::vector<int> outputs;
  std::vector<Step> steps;

  int add(Variable tensor);
  // Adds a tensor and the step that writes it, and returns its element at the step's left side.
  Formula define(std::string name, Step step);
  Formula element(int tensor, const Ranges& ranges) const;
};

// The steps on which `wanted` depends. It gains the tensors that they read.
std::vector<Step> steps_for(const std::vector<Step>& steps, std::set<int>& wanted);

}  // namespace tctune::lang::gradient
