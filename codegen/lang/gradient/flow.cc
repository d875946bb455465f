#include "codegen/lang/gradient/flow.h"

#include <algorithm>

namespace tctune::lang::gradient {

int Flow::add(Variable tensor) {
  tensors.push_back(std::move(tensor));
  return static_cast<int>(tensors.size()) - 1;
}

Formula Flow::define(std::string name, Step step) {
  Variable tensor{.name = std::move(name), .type = step.value->type};
  for (const Range& range : step.left) {
    tensor.shape.push_back(range.end);
    tensor.index_names.push_back(range.index->name);
  }
  step.tensor = add(std::move(tensor));
  steps.push_back(std::move(step));
  return element(steps.back().tensor, steps.back().left);
}

Formula Flow::element(int tensor, const Ranges& ranges) const {
  return read(tensor, tensors[tensor].type, indices_of(ranges));
}

std::vector<Step> steps_for(const std::vector<Step>& steps, std::set<int>& wanted) {
  std::vector<Step> needed;
  for (size_t count = steps.size(); count > 0; --count) {
    const Step& step = steps[count - 1];
    if (!wanted.contains(step.tensor)) continue;
    visit(step.value, [&](const Formula& part) {
      if (part->kind == Kind::kRead) wanted.insert(static_cast<int>(part->integer));
    });
    needed.push_back(step);
  }
  std::reverse(needed.begin(), needed.end());
  return needed;
}

}  // namespace tctune::lang::gradient
