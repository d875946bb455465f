#include "codegen/cuda/vectorize.h"

#include "codegen/ir/access.h"
#include "codegen/ir/index.h"

namespace tctune::codegen {
namespace {

using ir::Block;
using ir::Expression;
using ir::Kind;
using ir::Op;

// When `condition` holds in every lane; or nothing, if that is not simple to say.
Expression in_every_lane(const Expression& condition, const Expression& lane) {
  if (!ir::uses(condition, lane)) return condition;
  if (condition->op == Op::kAnd) {
    const Expression left = in_every_lane(condition->operands[0], lane);
    const Expression right = in_every_lane(condition->operands[1], lane);
    return !left || !right ? Expression() : left && right;
  }
  if (condition->op != Op::kIsNegative) return {};
  const std::optional<int64_t> stride = ir::stride_of(condition->operands[0], lane);
  if (!stride) return {};
  return ir::substitute(condition, {{lane, *stride > 0 ? lane->range.highest : 0}});
}

class LoopVectorizer {
 public:
  LoopVectorizer(Expression lane, ir::Names& names) : lane_(std::move(lane)), names_(names) {}

  Block run(const Block& body) {
    if (body.size() != 1 || body[0].kind != Kind::kIf) {
      Block wide = widen(body);
      return wide.empty() ? scalar(body) : wide;
    }
    const Expression& guard = body[0].operands[0];
    if (!ir::uses(guard, lane_)) return ir::when(guard, run(body[0].body));
    const Expression whole = in_every_lane(guard, lane_);
    Block wide = whole ? widen(body[0].body) : Block();
    return wide.empty() ? scalar(body) : ir::when(whole, std::move(wide), scalar(body));
  }

 private:
  Block scalar(Block body) const { return ir::unrolled({lane_}, std::move(body)); }

  int64_t width_of(const Expression& access) const {
    return access->buffer->space == ir::Space::kRegister ? 1 : ir::access_width(access, lane_);
  }

  Block copy(const Expression& target, const Expression& source, int64_t width) const {
    const Expression piece = ir::variable("piece", ir::extent_of(lane_) / width);
    const Block one = ir::instruction(Kind::kCopy, {target, source}, width);
    return ir::unrolled({piece}, ir::substitute(one, {{lane_, piece * width}}));
  }

  Expression new_vector(const ir::Buffer& beside) {
    const ir::Buffer vector = ir::make_buffer(names_.fresh(beside->name + "_vector"), beside->type,
                                              ir::Space::kRegister, {ir::extent_of(lane_)});
    before_ += ir::declare(vector);
    return ir::load(vector, {lane_});
  }

  // A store of a load, between registers and memory, needs no vector of its own.
  Block direct_copy(const ir::Statement& store) const {
    const Expression& target = store.operands[0];
    const Expression& source = store.operands[1];
    if (source->op == Op::kSelect && !ir::uses(source->operands[0], lane_) &&
        source->operands[2]->op == Op::kConstant) {
      Block guarded = direct_copy(ir::store(target, source->operands[1])[0]);
      if (guarded.empty() || target->buffer->space != ir::Space::kRegister) return {};
      return {scalar(ir::store(target, source->operands[2])),
              ir::when(source->operands[0], std::move(guarded))};
    }
    if (source->op != Op::kLoad) return {};
    const int64_t width = std::max(width_of(target), width_of(source));
    const bool both_wide =
        ir::access_width(target, lane_) >= width && ir::access_width(source, lane_) >= width;
    return width > 1 && both_wide ? copy(target, source, width) : Block();
  }

  // `guard` is when the value is evaluated, and is the same in every lane.
  Expression hoist_loads(const Expression& value, const Expression& guard) {
    return ir::replace(value, [&](const Expression& node) -> Expression {
      if (!node->has_load) return node;
      if (node->op == Op::kSelect) {
        const Expression& condition = node->operands[0];
        if (condition->has_load || ir::uses(condition, lane_)) {
          return ir::select(hoist_loads(condition, guard), node->operands[1], node->operands[2]);
        }
        return ir::select(condition, hoist_loads(node->operands[1], guard && condition),
                          hoist_loads(node->operands[2], guard && ir::negation(condition)));
      }
      if (node->op != Op::kLoad || width_of(node) == 1) return {};
      // An address that this loop computes in registers is not ready before it.
      for (const Expression& inner : ir::loads_in(node)) {
        if (inner->buffer->space == ir::Space::kRegister) return node;
      }
      for (const auto& [earlier, vector] : loaded_) {
        if (earlier == node) return vector;
      }
      Expression vector = new_vector(node->buffer);
      before_ += ir::when(guard, copy(vector, node, width_of(node)));
      if (ir::is_true(guard)) loaded_.emplace_back(node, vector);
      return vector;
    });
  }

  // Empty if no access can be widened.
  Block widen(const Block& body) {
    Block rest;
    Block after;
    bool is_first = true;
    for (ir::Statement statement : body) {
      if (statement.kind != Kind::kStore) return {};
      // Only leading copies may move ahead of the loop, since a later one may read its results.
      if (Block direct = direct_copy(statement); is_first && !direct.empty()) {
        before_ += std::move(direct);
        continue;
      }
      is_first = false;
      Expression& target = statement.operands[0];
      statement.operands[1] = hoist_loads(statement.operands[1], ir::boolean(true));
      if (const int64_t width = width_of(target); width > 1) {
        const Expression vector = new_vector(target->buffer);
        after += copy(target, vector, width);
        target = vector;
      }
      rest += std::move(statement);
    }
    if (before_.empty()) return {};
    return {before_, scalar(std::move(rest)), after};
  }

  Expression lane_;
  ir::Names& names_;
  Block before_;
  ir::Substitution loaded_;
};

}  // namespace

Block vectorize(Block block, ir::Names& names) {
  return ir::rewrite(std::move(block), [&](ir::Statement statement) -> Block {
    if (statement.kind != Kind::kLoop || statement.loop != ir::LoopKind::kVector) return statement;
    return LoopVectorizer(statement.operands[0], names).run(statement.body);
  });
}

}  // namespace tctune::codegen
