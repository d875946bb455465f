#include "codegen/lang/arithmetic_check.h"

#include <fmt/core.h>

namespace tctune::lang {
namespace {

class ArithmeticCheck {
 public:
  ArithmeticCheck(const Scope& scope, const Box& box) : scope_(scope), box_(box) {}

  Interval visit(const Node& node, bool guarded) {
    std::vector<Interval> operands;
    for (const Expression& operand : node.operands) {
      const bool is_branch = node.operation == Operation::kSelect && !operands.empty();
      const Number needed_condition = operands.size() == 1 ? 1 : 0;
      if (is_branch && !operands[0].contains(needed_condition)) {
        operands.emplace_back();  // never chosen
      } else {
        operands.push_back(visit(*operand, guarded || is_branch));
      }
    }
    const bool divides =
        node.operation == Operation::kDivide || node.operation == Operation::kRemainder;
    if (divides && !is_float(node.type)) check_divisor(node, operands[1], guarded);
    const Interval values = interval_from_operands(node, operands, box_);
    if (range_of(node.type).contains(values)) return values;
    if (!facts_of(node).reads) check_overflow(node, guarded);
    return range_of(node.type);
  }

 private:
  void report(const Node& node, bool guarded, const std::string& message) const {
    if (!guarded) scope_.source.fail(facts_of(node).offset, message);
    scope_.source.warn(facts_of(node).offset, "unless the ?: around it prevents that, " + message);
  }

  void check_divisor(const Node& node, const Interval& values, bool guarded) const {
    const Node& divisor = *node.operands[1];
    if (facts_of(divisor).reads || !values.contains(0)) return;
    if (values.is_point()) return report(node, guarded, "this divides an integer by zero");
    if (guarded) return;
    const Interval range = range_of(divisor.type);
    for (const Interval& side : {Interval{1, range.high}, Interval{range.low, -1}}) {
      if (scope_.solver.check(divisor, side, box_).verdict == Finding::Verdict::kStays) return;
    }
    scope_.source.warn(facts_of(node).offset, "the divisor may be zero, and the result is then 0");
  }

  void check_overflow(const Node& node, bool guarded) const {
    const Finding finding = scope_.solver.check(node, range_of(node.type), box_);
    const std::string_view type = dtype_name(node.type);
    const std::string_view mend = node.type == ScalarType::kInt32
                                      ? "convert an operand with int64(...) or float(...) first"
                                      : "convert an operand with double(...) first";
    if (finding.verdict == Finding::Verdict::kLeaves) {
      report(node, guarded,
             fmt::format("this is {}{}, which overflows {}; {}", integer_spelling(finding.value),
                         scope_.describe(finding.witness, facts_of(node).indices), type, mend));
    } else if (finding.verdict == Finding::Verdict::kUnknown) {
      scope_.source.warn(facts_of(node).offset,
                         fmt::format("this may overflow {}; {}", type, mend));
    }
  }

  const Scope& scope_;
  const Box& box_;
};

}  // namespace

void check_arithmetic(const Scope& scope, const Node& node, const Box& box) {
  ArithmeticCheck(scope, box).visit(node, false);
}

}  // namespace tctune::lang
