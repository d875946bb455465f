#include "codegen/lang/gradient/backward.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "codegen/lang/builder.h"
#include "codegen/lang/gradient/invariance.h"
#include "codegen/lang/gradient/inversion.h"
#include "codegen/lang/gradient/lowering.h"
#include "codegen/lang/limits.h"

namespace tctune::lang::gradient {
namespace {

Formula equal(const Formula& left, const Formula& right) { return operation("==", {left, right}); }

Formula choice(const Formula& condition, const Formula& yes, const Formula& no) {
  return operation("?", {condition, yes, no});
}

// Whether a derivative of the value could be infinite or NaN where its operands are ordinary.
bool has_poles(const Formula& value) {
  static const std::set<std::string> kTame = {"atan", "cos",  "erf", "fabs",
                                              "fmax", "fmin", "sin", "tanh"};
  bool found = false;
  visit(value, [&](const Formula& part) {
    found = found || (part->kind == Kind::kCall && part->has_read && !kTame.contains(part->name)) ||
            (part.is("/") && is_float(part->type) && part[1]->has_read);
  });
  return found;
}

class ReversePass {
 public:
  ReversePass(const Source& source, Flow& flow, bool save)
      : source_(source), flow_(flow), save_(save), forward_(std::exchange(flow.steps, {})) {}

  Backward run(const std::vector<int>& wanted) {
    sums_.resize(flow_.tensors.size());
    active_.resize(flow_.tensors.size());
    for (const int input : wanted) active_[input] = true;
    const std::set<int> cancelling = cancelling_extrema(forward_, flow_.outputs);
    // An input's gradient is summed as soon as it is complete, so that its terms can be freed.
    std::vector<std::vector<int>> first_read_by(forward_.size());
    std::set<int> unread(wanted.begin(), wanted.end());
    for (size_t position = 0; position < forward_.size(); ++position) {
      const Step& step = forward_[position];
      active_[step.tensor] = !cancelling.contains(step.tensor) && is_active(step.value, active_);
      visit(step.value, [&](const Formula& part) {
        const auto tensor = static_cast<int>(part->integer);
        if (part->kind == Kind::kRead && unread.erase(tensor) > 0) {
          first_read_by[position].push_back(tensor);
        }
      });
    }
    for (const int output : flow_.outputs) give(output);
    for (size_t count = forward_.size(); count > 0; --count) {
      const Step& step = forward_[count - 1];
      try {
        if (active_[step.tensor] && !sums_[step.tensor].terms.empty()) reverse(step);
        for (const int input : first_read_by[count - 1]) find(input);
      } catch (const TooLarge&) {
        fail_too_large(source_, step.offset);
      }
    }
    for (const int input : unread) find(input);
    std::sort(result_.found.begin(), result_.found.end(),
              [](const Adjoint& left, const Adjoint& right) { return left.tensor < right.tensor; });
    result_.steps = std::exchange(flow_.steps, std::move(forward_));
    return std::move(result_);
  }

 private:
  // What is known so far of a tensor's gradient.
  struct Sum {
    std::vector<Step> terms;
    bool is_given = false;
    bool is_masked = true;  // whether a guard makes every term zero in places
  };

  int add_gradient(int tensor, std::string_view suffix, ScalarType type) {
    Variable gradient = flow_.tensors[tensor];
    gradient.name = fmt::format("d_{}{}", gradient.name, suffix);
    gradient.type = type;
    return flow_.add(std::move(gradient));
  }

  void give(int output) {
    const Variable tensor = flow_.tensors[output];
    if (!is_float(tensor.type)) return;
    const int gradient = add_gradient(output, "", tensor.type);
    result_.given.push_back({output, gradient});
    const Ranges left = ranges_over(tensor);
    sums_[output] = {{{.left = left, .value = flow_.element(gradient, left)}}, true, false};
  }

  void find(int input) {
    std::vector<Step>& terms = sums_[input].terms;
    if (terms.empty()) terms.push_back({.left = ranges_over(flow_.tensors[input])});
    result_.found.push_back({input, add_up(input)});
  }

  // The tensor that already holds the whole of a gradient, if one does.
  std::optional<int> copied(int tensor) const {
    const std::vector<Step>& terms = sums_[tensor].terms;
    const Formula& value = terms[0].value;
    if (terms.size() > 1 || value->kind != Kind::kRead ||
        value->operands != indices_of(terms[0].left) ||
        flow_.tensors[value->integer].shape != flow_.tensors[tensor].shape) {
      return std::nullopt;
    }
    return static_cast<int>(value->integer);
  }

  // Writes a tensor's gradient, in the tensor's type and rounded to that only once.
  int add_up(int tensor) {
    std::vector<Step> terms = std::move(sums_[tensor].terms);
    const ScalarType type = flow_.tensors[tensor].type;
    ScalarType carried = terms.size() > 1 ? working_type(type) : type;
    if (terms.size() > 1 || !terms[0].reduced.empty()) {
      for (const Step& term : terms) carried = promote(carried, term.value->type);
    }
    const std::string_view own_suffix = sums_[tensor].is_given ? "_total" : "";
    const int sum = add_gradient(tensor, carried == type ? own_suffix : "_sum", carried);
    for (Step& term : terms) {
      term.tensor = sum;
      term.accumulates = &term != &terms.front();
      term.reduction =
          term.accumulates || !term.reduced.empty() ? Reduction::kSum : Reduction::kNone;
      if (!term.accumulates || !term.reduced.empty()) term.value = cast(carried, term.value);
      flow_.steps.push_back(term);
    }
    if (carried == type) return sum;
    const Ranges& left = terms[0].left;
    const int rounded = add_gradient(tensor, own_suffix, type);
    flow_.steps.push_back(
        {.tensor = rounded, .left = left, .value = cast(type, flow_.element(sum, left))});
    return rounded;
  }

  // Another reduction over the ranges of `step`.
  Formula reduce(Step step, std::string_view suffix, Reduction reduction, const Formula& value) {
    step.reduction = reduction;
    step.value = value;
    std::string name = fmt::format("{}{}", flow_.tensors[step.tensor].name, suffix);
    return flow_.define(std::move(name), std::move(step));
  }

  // The gradient of one term of a step's reduction, from that of the result.
  Share share_of_term(const Step& step, const Formula& gradient) {
    const Formula& term = step.value;
    if (step.reduced.empty() || step.reduction == Reduction::kSum) return {{}, gradient};
    if (step.reduction == Reduction::kProduct) {
      // The product of the other terms, without dividing by zero.
      const Formula vanishes = equal(term, 0);
      const Formula zeros = reduce(step, "_zeros", Reduction::kSum, choice(vanishes, 1, 0));
      const Formula rest = reduce(step, "_nonzero", Reduction::kProduct,
                                  cast(working_type(term->type), choice(vanishes, 1, term)));
      return {{equal(zeros, choice(vanishes, 1, 0))},
              gradient * choice(vanishes, rest, rest / term)};
    }
    // The result was rounded to 16 bits, and a term that is worked out in them is not yet.
    const bool rounds = is_half_precision(term->type) && term->kind == Kind::kOperator;
    const Formula stored =
        rounds ? Formula({.kind = Kind::kCast, .type = term->type, .operands = {term}}) : term;
    // Within one program a term that is compared has one value. A saved result may come from a
    // device that rounds in another way, and then equals no term.
    const Formula best =
        save_ ? reduce(step, "_best", step.reduction, term) : flow_.element(step.tensor, step.left);
    const Formula wins = equal(stored, best);
    return {{wins}, gradient / reduce(step, "_ties", Reduction::kSum, choice(wins, 1, 0))};
  }

  void reverse(const Step& step) {
    const std::optional<int> copy = copied(step.tensor);
    const Formula gradient = flow_.element(copy ? *copy : add_up(step.tensor), step.left);
    Share share = share_of_term(step, gradient);
    // A guard in a later statement must keep out this one's NaNs, as it would in one statement.
    const bool is_masked = sums_[step.tensor].is_masked;
    if (is_masked && has_poles(step.value)) {
      share.conditions.insert(share.conditions.begin(), operation("!=", {gradient, 0}));
    }
    const bool is_stored = step.reduced.empty() && !is_half_precision(step.value->type);
    const Formula result = is_stored ? flow_.element(step.tensor, step.left) : step.value;
    for (const auto& [read, shares] :
         gradients_of_reads(source_, step.value, result, std::move(share), active_)) {
      Sum& sum = sums_[read->integer];
      for (Contribution& contribution : invert(flow_, step, read, shares)) {
        const Step& term = contribution.step;
        count_terms(term);
        if (contribution.searches) note_search(read, term);
        sum.is_masked = sum.is_masked && (is_masked || is_guarded(term.value));
        sum.terms.push_back(std::move(contribution.step));
      }
    }
  }

  void count_terms(const Step& step) {
    terms_ += step.value->terms;
    if (terms_ <= kMaxProgramTerms) return;
    source_.fail(step.offset, fmt::format("the gradient is larger than the limit of {} operations",
                                          kMaxProgramTerms));
  }

  void note_search(const Formula& read, const Step& step) {
    Search search{.table = static_cast<int>(read->integer), .offset = read->offset};
    for (const Range& range : joined(step.left, step.reduced)) {
      search.extents.push_back(Domain().simplify(range.end - range.begin));
    }
    result_.searches.push_back(std::move(search));
  }

  const Source& source_;
  Flow& flow_;  // its steps are those of the reverse pass while that runs
  bool save_;
  std::vector<Step> forward_;
  std::vector<bool> active_;  // by forward tensor: whether it depends on a wanted input
  std::vector<Sum> sums_;     // by forward tensor
  Backward result_;
  int terms_ = 0;
};

}  // namespace

Backward run_backward(const Source& source, Flow& flow, const std::vector<int>& wanted, bool save) {
  return ReversePass(source, flow, save).run(wanted);
}

}  // namespace tctune::lang::gradient
