#include "codegen/schedule/prefetch.h"

#include <algorithm>

#include "codegen/ir/index.h"

namespace tctune::codegen {
namespace {

using ir::Expression;
using ir::Op;

constexpr int64_t kMostPrefetchedBytes = 256;

bool reads_only_global_memory(const Expression& expression) {
  return std::ranges::all_of(ir::loads_in(expression), [](const Expression& read) {
    return read->buffer->space == ir::Space::kGlobal;
  });
}

class LoadSplitter {
 public:
  explicit LoadSplitter(ir::Names& names) : names_(names) {}

  // Returns the fetches, and leaves in `nest` what remains.
  ir::Block split(ir::Block& nest) {
    ir::Block fetches;
    for (ir::Statement& statement : nest) {
      if (statement.kind == ir::Kind::kStore) {
        statement.operands[1] = take_loads(statement.operands[1], fetches);
      } else if (statement.kind == ir::Kind::kLoop || statement.kind == ir::Kind::kIf) {
        const bool is_loop = statement.kind == ir::Kind::kLoop;
        const size_t visible = fetched_.size();
        if (is_loop) loops_.push_back(statement.operands[0]);
        ir::Statement twin{.kind = statement.kind,
                           .operands = statement.operands,
                           .loop = statement.loop,
                           .body = split(statement.body)};
        if (is_loop) loops_.pop_back();
        fetched_.resize(visible);
        if (!twin.body.empty()) fetches += std::move(twin);
      }
    }
    return fetches;
  }

  SplitLoads result;

 private:
  Expression take_loads(const Expression& value, ir::Block& fetches) {
    return ir::replace(value, [&](const Expression& node) -> Expression {
      if (!node->has_load) return node;
      if (node->op != Op::kLoad && node->op != Op::kSelect) return {};
      if (reads_only_global_memory(node)) return register_for(node, fetches);
      if (node->op == Op::kLoad) return node;
      return ir::select(take_loads(node->operands[0], fetches), node->operands[1],
                        node->operands[2]);
    });
  }

  Expression register_for(const Expression& source, ir::Block& fetches) {
    for (const auto& [earlier, element] : fetched_) {
      if (earlier == source) return element;
    }
    ir::Expressions position;
    std::vector<int64_t> shape;
    for (const Expression& variable : loops_) {
      if (!ir::uses(source, variable)) continue;
      position.push_back(variable);
      shape.push_back(ir::extent_of(variable));
    }
    const ir::Buffer buffer =
        ir::make_buffer(names_.fresh(ir::loads_in(source)[0]->buffer->name + "_values"),
                        source->type, ir::Space::kRegister, shape);
    result.declarations += ir::declare(buffer);
    result.bytes += buffer->bytes();
    fetched_.emplace_back(source, ir::load(buffer, position));
    fetches += ir::store(fetched_.back().second, source);
    return fetched_.back().second;
  }

  ir::Names& names_;
  ir::Expressions loops_;
  ir::Substitution fetched_;
};

}  // namespace

SplitLoads split_loads(const ir::Block& nest, ir::Names& names) {
  LoadSplitter splitter(names);
  splitter.result.finish = nest;
  splitter.result.fetch = splitter.split(splitter.result.finish);
  return std::move(splitter.result);
}

ir::Block with_loads_first(const ir::Block& nest, ir::Names& names) {
  const bool repeats =
      !nest.empty() && nest[0].kind == ir::Kind::kLoop && nest[0].loop == ir::LoopKind::kUnrolled;
  if (!repeats) return nest;
  const SplitLoads parts = split_loads(nest, names);
  if (parts.bytes > kMostPrefetchedBytes) return nest;
  return {parts.declarations, parts.fetch, parts.finish};
}

}  // namespace tctune::codegen
