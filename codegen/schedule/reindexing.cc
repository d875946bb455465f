#include "codegen/schedule/reindexing.h"

#include <algorithm>

#include "codegen/ir/index.h"

namespace tctune::codegen {
namespace {

using ir::Expression;

// Solves `read` = `element` for the axes, if they are the digits of the read's offset.
std::optional<ir::Substitution> solve(const Expression& read, const Expression& element,
                                      const ir::Expressions& axes) {
  ir::LinearForm offset = ir::linear_form(ir::offset_of(read));
  if (offset.offset != 0 || offset.terms.size() != axes.size()) return std::nullopt;
  std::ranges::sort(offset.terms, {}, &ir::Term::coefficient);
  ir::Substitution digits;
  int64_t unit = 1;
  for (const auto& [axis, coefficient] : offset.terms) {
    if (coefficient != unit || !ir::contains(axes, axis)) return std::nullopt;
    digits.emplace_back(axis, ir::offset_of(element) / unit % ir::extent_of(axis));
    unit *= ir::extent_of(axis);
  }
  if (unit != element_count(read->buffer->shape)) return std::nullopt;
  return digits;
}

}  // namespace

std::optional<std::vector<Step>> reindexed_steps(const Stage& producer, const Stage& consumer) {
  std::optional<ir::Substitution> digits;
  for (const Expression& read : consumer.accesses()) {
    const Step* source = producer.producer_of(read->buffer);
    if (source == nullptr) continue;
    if (!digits) digits = solve(read, source->element, consumer.outer);
    if (!digits || ir::offset_of(ir::substitute(read, *digits)) != ir::offset_of(source->element)) {
      return std::nullopt;
    }
  }
  if (!digits) return std::nullopt;
  std::vector<Step> steps = consumer.sections[0].steps;
  for (Step& step : steps) {
    step = map_step(step, [&](const Expression& part) { return ir::substitute(part, *digits); });
  }
  return steps;
}

}  // namespace tctune::codegen
