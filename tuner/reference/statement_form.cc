#include "tuner/reference/statement_form.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <iterator>
#include <unordered_map>

#include "tuner/reference/structure.h"

namespace tctune::reference {

StatementForm form_of(const lang::Program& program, const lang::Statement& statement) {
  StatementForm form{std::to_string(static_cast<int>(statement.reduction)), {statement.tensor}};
  const auto text = std::back_inserter(form.text);
  for (const lang::Axis& axis : statement.axes) {
    fmt::format_to(text, " {}:{}", axis.begin, axis.end);
  }
  std::unordered_map<const lang::Node*, size_t> numbers;
  for_each_node(*statement.value, [&](const lang::Node& node) {
    int64_t integer = node.integer;
    if (node.operation == lang::Operation::kRead) {
      integer = std::ranges::find(form.tensors, node.integer) - form.tensors.begin();
      if (integer == std::ssize(form.tensors)) form.tensors.push_back(node.integer);
    }
    fmt::format_to(text, "\n{} {} {} {} '{}'", static_cast<int>(node.operation),
                   static_cast<int>(node.type), integer, std::bit_cast<uint64_t>(node.real),
                   node.function);
    for (const auto& operand : node.operands) fmt::format_to(text, " {}", numbers[operand.get()]);
    numbers.emplace(&node, numbers.size());
  });
  for (const int position : form.tensors) {
    const lang::Tensor& tensor = program.tensors[position];
    fmt::format_to(text, "\n{}[{}]", dtype_name(tensor.type), fmt::join(tensor.shape, ","));
  }
  return form;
}

}  // namespace tctune::reference
