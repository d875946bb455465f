#include "codegen/schedule/split_reduction.h"

#include "codegen/ir/index.h"

namespace tctune::codegen {
namespace {

constexpr const char* kPartsSuffix = "_parts";

ir::Expression part_of(const Step& step, const ir::Buffer& parts, const ir::Expression& part) {
  ir::Expressions subscripts = step.element->operands;
  subscripts.insert(subscripts.begin(), part);
  return ir::load(parts, std::move(subscripts));
}

}  // namespace

ir::Buffer make_parts_buffer(const Stage& stage, int64_t count) {
  const ir::BufferInfo& whole = *stage.sole_reduction()->element->buffer;
  std::vector<int64_t> shape = whole.shape;
  shape.insert(shape.begin(), count);
  return ir::make_buffer(whole.name + kPartsSuffix, whole.type, ir::Space::kGlobal,
                         std::move(shape));
}

std::string name_of_whole(const std::string& buffer) {
  return buffer.substr(0, buffer.find(kPartsSuffix));
}

Stage first_pass(const Stage& stage, const ir::Buffer& parts, const ir::Expression& part) {
  Step step = *stage.sole_reduction();
  step.stores = {part_of(step, parts, part)};
  return {.outer = stage.outer, .sections = {{.steps = {step}}}};
}

Stage second_pass(Stage stage, const ir::Buffer& parts) {
  for (Step& step : stage.sections[0].steps) {
    if (step.reduced.empty()) continue;
    step.reduced = {ir::variable("summand", parts->shape[0])};
    step.value = part_of(step, parts, step.reduced[0]);
  }
  return stage;
}

}  // namespace tctune::codegen
