#include "codegen/lang/gradient/invariance.h"

#include <algorithm>
#include <cstdlib>

namespace tctune::lang::gradient {
namespace {

// A softmax cancels its maximum within a few statements.
constexpr int kMostSteps = 32;

// What happens to a value when some amount is added to each element of the extremum: it gains
// `times` the amount of one element, or is scaled by the exponential of that.
struct Response {
  int times = 0;  // 0 if it does not change, and the rest is then empty
  bool scales = false;
  Formulas element;  // the subscripts of that one

  bool operator==(const Response& other) const = default;
};

using MaybeResponse = std::optional<Response>;  // nothing for any other change

// Of a sum or a difference, or with `scales` of a product or a quotient.
MaybeResponse combined(const Response& left, Response right, int sign, bool scales) {
  if ((left.times != 0 && left.scales != scales) || (right.times != 0 && right.scales != scales)) {
    return std::nullopt;
  }
  if (right.times == 0) return left;
  if (left.times != 0 && left.element != right.element) return std::nullopt;
  right.times = left.times + sign * right.times;
  if (std::abs(right.times) > kMostSteps) return std::nullopt;
  return right.times == 0 ? Response() : right;
}

class Shift {
 public:
  explicit Shift(const Step& extremum) {
    record(extremum, {.times = 1, .element = indices_of(extremum.left)});
  }

  bool changes(int tensor) const { return tensors_.contains(tensor); }

  // Returns whether the step's tensor responds in one of the ways that are followed.
  bool follow(const Step& step) {
    const MaybeResponse response = response_of(step.value);
    if (!response || response->times == 0) return response.has_value();
    const bool survives =
        step.reduced.empty() || (step.reduction == Reduction::kSum && response->scales);
    const bool is_whole =
        std::ranges::all_of(step.left, [](const Range& range) { return range.begin == 0; });
    const Formulas left = indices_of(step.left);
    const bool is_one_element = std::ranges::all_of(
        response->element, [&](const Formula& part) { return std::ranges::count(left, part) > 0; });
    if (!survives || !is_whole || !is_one_element) return false;
    record(step, *response);
    return true;
  }

 private:
  // Keeps the element as positions on the left side.
  void record(const Step& step, Response response) {
    for (Formula& part : response.element) {
      part = std::ranges::find(step.left, part, &Range::index) - step.left.begin();
    }
    tensors_.emplace(step.tensor, std::move(response));
  }

  MaybeResponse response_of(const Formula& formula) const {
    std::vector<Response> operands;
    operands.reserve(formula->operands.size());
    for (const Formula& operand : formula->operands) {
      MaybeResponse response = response_of(operand);
      if (!response) return std::nullopt;
      operands.push_back(std::move(*response));
    }
    if (formula->kind == Kind::kRead && changes(static_cast<int>(formula->integer))) {
      Response response = tensors_.at(static_cast<int>(formula->integer));
      for (Formula& part : response.element) part = formula[part->integer];
      return response;
    }
    if (std::ranges::all_of(operands, [](const Response& each) { return each.times == 0; })) {
      return Response();
    }
    return is_float(formula->type) ? applied(formula, operands) : std::nullopt;
  }

  static MaybeResponse applied(const Formula& formula, const std::vector<Response>& operands) {
    Response first = operands.front();
    const Response& last = operands.back();
    if (formula->kind == Kind::kCast) return first;
    if (formula.is("negate")) return first.scales ? first : combined({}, first, -1, false);
    if (formula.is("+") || formula.is("-")) {
      if (first.scales && first == last) return first;
      return combined(first, last, formula.is("+") ? 1 : -1, false);
    }
    if (formula.is("*") || formula.is("/")) {
      return combined(first, last, formula.is("*") ? 1 : -1, true);
    }
    if (is_guarded(formula) && operands[1].scales) return operands[1];
    if (!formula.is(first.scales ? "log" : "exp")) return std::nullopt;
    first.scales = !first.scales;
    return first;
  }

  std::map<int, Response> tensors_;  // those that change
};

}  // namespace

std::set<int> cancelling_extrema(const std::vector<Step>& steps, const std::vector<int>& outputs) {
  std::map<int64_t, std::set<size_t>> readers;
  for (size_t position = 0; position < steps.size(); ++position) {
    visit(steps[position].value, [&](const Formula& part) {
      if (part->kind == Kind::kRead) readers[part->integer].insert(position);
    });
  }
  const auto cancels = [&](const Step& extremum) {
    Shift shift(extremum);
    std::set<size_t> pending = readers[extremum.tensor];
    for (int followed = 0; !pending.empty(); ++followed) {
      const Step& step = steps[pending.extract(pending.begin()).value()];
      if (followed == kMostSteps || !shift.follow(step)) return false;
      if (!shift.changes(step.tensor)) continue;
      pending.insert(readers[step.tensor].begin(), readers[step.tensor].end());
    }
    return std::ranges::none_of(outputs, [&](int output) { return shift.changes(output); });
  };
  std::set<int> found;
  for (const Step& step : steps) {
    const bool is_extremum =
        step.reduction == Reduction::kMinimum || step.reduction == Reduction::kMaximum;
    if (is_extremum && is_float(step.value->type) && cancels(step)) found.insert(step.tensor);
  }
  return found;
}

}  // namespace tctune::lang::gradient
