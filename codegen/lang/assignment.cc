#include "codegen/lang/assignment.h"

namespace tctune::lang {
namespace {

Operation operation_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::kProduct:
      return Operation::kMultiply;
    case Reduction::kMinimum:
      return Operation::kMinimum;
    case Reduction::kMaximum:
      return Operation::kMaximum;
    default:
      return Operation::kAdd;
  }
}

// Bools are reduced as int32, where a sum could wrap around to false.
Reduction reduction_over(ScalarType type, Reduction written) {
  return type == ScalarType::kBool && written == Reduction::kSum ? Reduction::kMaximum : written;
}

class Appender {
 public:
  Appender(const Assignment& assignment, Program& program)
      : assignment_(assignment), program_(program), builder_(assignment.statement.target.offset) {}

  void append() {
    const syntax::Statement& statement = assignment_.statement;
    const Value& value = assignment_.value;
    const ScalarType type = assignment_.tensor.type;
    Expression kept;  // the previous contents, if they matter
    if (assignment_.previous && !statement.resets) {
      kept = read_element(builder_, program_, *assignment_.previous);
    }

    Expression result = value.node;
    if (facts_of(*value.node).indices >> rank() != 0) {
      const ScalarType working = working_type(value.type);
      const Reduction reduction = reduction_over(value.type, statement.reduction);
      const Expression term =
          in_range(builder_.cast(working, result), builder_.identity(reduction, working));
      result = read_element(builder_, program_, add(reduction, term));
      if (!kept && type == working && value.type != ScalarType::kBool) return;
    }
    if (kept && statement.reduction != Reduction::kNone) {
      result =
          compute(builder_, operation_of(statement.reduction), type, {kept, carried(result)}).node;
    }
    const Expression below = kept ? kept : builder_.identity(statement.reduction, type);
    if (start_test()) result = in_range(carried(result), carried(below));
    add(Reduction::kNone, builder_.cast(type, result));
  }

 private:
  size_t rank() const { return assignment_.tensor.shape.size(); }

  // In the tensor's type, short of rounding to 16 bits.
  Expression carried(const Expression& node) const {
    const ScalarType type = assignment_.tensor.type;
    return builder_.cast(is_half_precision(type) ? ScalarType::kFloat32 : type, node);
  }

  // Whether each left index has reached the start of its range. Null if they all start at zero.
  Expression start_test() const {
    Expression reached;
    for (size_t index = 0; index < rank(); ++index) {
      const auto start = static_cast<int64_t>(assignment_.box[index].low);
      if (start == 0) continue;
      const Expression test = builder_.apply(
          Operation::kLessOrEqual,
          {builder_.integer(ScalarType::kInt32, start), builder_.index(static_cast<int>(index))});
      reached = reached ? builder_.apply(Operation::kAnd, {reached, test}) : test;
    }
    return reached;
  }

  Expression in_range(const Expression& inside, const Expression& below) const {
    const Expression reached = start_test();
    return reached ? builder_.apply(Operation::kSelect, {reached, inside, below}) : inside;
  }

  // Returns the position of the tensor that the new statement writes.
  int add(Reduction reduction, const Expression& value) {
    Statement statement{.tensor = static_cast<int>(program_.tensors.size()),
                        .reduction = reduction,
                        .value = value,
                        .line = assignment_.line};
    for (size_t index = 0; index < assignment_.box.size(); ++index) {
      const Interval& range = assignment_.box[index];
      statement.axes.push_back({assignment_.statement.indices[index].text,
                                index < rank() ? 0 : static_cast<int64_t>(range.low),
                                static_cast<int64_t>(range.high) + 1});
    }
    program_.tensors.push_back(assignment_.tensor);
    program_.tensors.back().type = value->type;
    program_.statements.push_back(std::move(statement));
    return program_.statements.back().tensor;
  }

  const Assignment& assignment_;
  Program& program_;
  Builder builder_;
};

}  // namespace

Expression read_element(const Builder& builder, const Program& program, int tensor) {
  std::vector<Expression> subscripts(program.tensors[tensor].shape.size());
  for (size_t index = 0; index < subscripts.size(); ++index) {
    subscripts[index] = builder.index(static_cast<int>(index));
  }
  return builder.read(tensor, program.tensors[tensor].type, std::move(subscripts));
}

void append_assignment(const Assignment& assignment, Program& program) {
  Appender(assignment, program).append();
}

}  // namespace tctune::lang
