#include "codegen/schedule/equal_stages.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/ir/index.h"

namespace tctune::codegen {

using ir::Expression;

EqualStages::Form EqualStages::form_of(const Stage& stage) {
  Form form;
  std::map<std::string, Expression> axes;
  const ir::Replacement anonymous = [&](const Expression& node) -> Expression {
    if (node->op == ir::Op::kVariable) return axes.at(node->name);
    if (node->op != ir::Op::kLoad) return {};
    const ir::BufferInfo& tensor = *node->buffer;
    const size_t number = std::ranges::find(form.names, tensor.name) - form.names.begin();
    if (number == form.names.size()) form.names.push_back(tensor.name);
    ir::Buffer& buffer = numbered_[{number, tensor.type, tensor.shape}];
    if (!buffer) {
      buffer = ir::make_buffer(std::to_string(number), tensor.type, tensor.space, tensor.shape);
    }
    ir::Expressions subscripts = node->operands;
    for (Expression& subscript : subscripts) subscript = ir::replace(subscript, anonymous);
    return ir::load(buffer, std::move(subscripts));
  };
  const auto add = [&](const ir::Expressions& parts) {
    form.outline.push_back(parts.size());
    for (const Expression& part : parts) form.expressions.push_back(ir::replace(part, anonymous));
  };
  const auto add_axes = [&](const ir::Expressions& list) {
    for (const Expression& axis : list) {
      // Variables compare by name alone.
      const std::string name = fmt::format("{} of {}", axes.size(), ir::extent_of(axis));
      axes.emplace(axis->name, ir::variable(name, ir::extent_of(axis)));
    }
    add(list);
  };
  add_axes(stage.outer);
  for (const Section& section : stage.sections) {
    add_axes(section.own);
    form.outline.push_back(section.steps.size());
    for (const Step& step : section.steps) {
      form.outline.push_back(static_cast<size_t>(step.reduction));
      add_axes(step.reduced);
      add({step.element, step.value});
      add(step.stores);
    }
  }
  return form;
}

std::optional<EqualStages::Match> EqualStages::add(const Stage& stage, const Point& mapping) {
  Form form = form_of(stage);
  form.stage = count_++;
  form.mapping = mapping;
  uint64_t hash = 0;
  for (const Expression& part : form.expressions) hash = 31 * hash + part->hash;
  for (auto [entry, end] = forms_.equal_range(hash); entry != end; ++entry) {
    const Form& earlier = entry->second;
    if (earlier.outline != form.outline || earlier.expressions != form.expressions ||
        earlier.mapping != form.mapping) {
      continue;
    }
    Match match{earlier.stage};
    for (size_t number = 0; number < form.names.size(); ++number) {
      match.names[earlier.names[number]] = form.names[number];
    }
    return match;
  }
  forms_.emplace(hash, std::move(form));
  return std::nullopt;
}

}  // namespace tctune::codegen
