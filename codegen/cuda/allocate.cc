#include "codegen/cuda/allocate.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/ir/access.h"
#include "codegen/ir/index.h"
#include "proto/error.h"

namespace tctune::codegen {
namespace {

using ir::Expression;
using ir::Kind;

constexpr int64_t kMostStaticSharedBytes = 48 << 10;
constexpr size_t kMostParameters = 4096 / sizeof(void*);

std::vector<ir::Parameter> find_parameters(const ir::Block& body) {
  std::vector<ir::Parameter> parameters;
  ir::visit(body, [&](const ir::Statement& statement) {
    const bool is_copy = statement.kind == Kind::kCopy || statement.kind == Kind::kAsyncCopy;
    for (const Expression& operand : statement.operands) {
      for (const Expression& access : ir::loads_in(operand)) {
        if (access->buffer->space != ir::Space::kGlobal) continue;
        auto entry = std::find_if(parameters.begin(), parameters.end(), [&](const auto& parameter) {
          return parameter.buffer == access->buffer;
        });
        if (entry == parameters.end()) entry = parameters.insert(entry, {access->buffer});
        const int64_t width = is_copy && access == operand ? statement.count : 1;
        entry->alignment = std::max<int>(entry->alignment, width * byte_size(access->type));
        entry->written |=
            (is_copy || statement.kind == Kind::kStore) && access == statement.operands[0];
      }
    }
  });
  std::sort(parameters.begin(), parameters.end(), [](const auto& left, const auto& right) {
    const auto order = [](const ir::Parameter& parameter) {
      const std::string& name = parameter.buffer->name;
      return std::tuple(parameter.written, name[0], name.size(), name);
    };
    return order(left) < order(right);
  });
  return parameters;
}

}  // namespace

ir::Block flatten_accesses(ir::Block block) {
  std::map<ir::Buffer, ir::Buffer> squeezed;
  block = ir::rewrite(std::move(block), [&](ir::Statement statement) -> ir::Block {
    if (statement.kind != Kind::kDeclare || statement.buffer->space != ir::Space::kRegister) {
      return statement;
    }
    ir::Buffer& replacement = squeezed[statement.buffer];
    if (!replacement) {
      ir::BufferInfo info = *statement.buffer;
      std::erase(info.shape, 1);
      replacement = ir::make_buffer(info.name, info.type, info.space, info.shape);
    }
    return ir::declare(replacement);
  });
  const ir::Replacement flatten = [&](const Expression& node) -> Expression {
    if (!node->has_load) return node;
    if (node->op != ir::Op::kLoad || node->buffer->space == ir::Space::kShared) return {};
    if (node->buffer->space == ir::Space::kGlobal) {
      return ir::load(node->buffer, {ir::replace(ir::offset_of(node), flatten)});
    }
    ir::Expressions subscripts;
    for (size_t dimension = 0; dimension < node->operands.size(); ++dimension) {
      if (node->buffer->shape[dimension] > 1) subscripts.push_back(node->operands[dimension]);
    }
    return ir::load(squeezed.at(node->buffer), std::move(subscripts));
  };
  return ir::map_expressions(std::move(block), [&](const Expression& expression) {
    return ir::replace(expression, flatten);
  });
}

void allocate_memory(ir::Kernel& kernel, int64_t shared_bytes) {
  kernel.parameters = find_parameters(kernel.body);
  if (kernel.parameters.size() > kMostParameters) {
    throw InfeasibleError(fmt::format("a statement uses {} tensors, but a kernel takes at most {}",
                                      kernel.parameters.size(), kMostParameters));
  }
  ir::Block declarations;
  int64_t total = 0;
  const ir::Block rest =
      ir::rewrite(std::move(kernel.body), [&](ir::Statement statement) -> ir::Block {
        if (statement.kind != Kind::kDeclare || statement.buffer->space != ir::Space::kShared) {
          return statement;
        }
        statement.count = total;
        total += ir::round_up(statement.buffer->bytes(), ir::kWidestAccessBytes);
        declarations += std::move(statement);
        return {};
      });
  if (total > shared_bytes) {
    throw InfeasibleError(fmt::format(
        "the mapping needs {} bytes of shared memory, but the target has {}", total, shared_bytes));
  }
  kernel.body = {declarations, rest};
  kernel.dynamic_shared_bytes = total > kMostStaticSharedBytes ? total : 0;
}

}  // namespace tctune::codegen
