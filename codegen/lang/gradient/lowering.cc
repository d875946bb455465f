#include "codegen/lang/gradient/lowering.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "codegen/lang/builder.h"
#include "codegen/lang/gradient/clamps.h"
#include "codegen/lang/gradient/inference.h"
#include "codegen/lang/limits.h"
#include "codegen/lang/resolver.h"

namespace tctune::lang::gradient {
namespace {

using syntax::ClauseKind;
using syntax::Form;

// In the order of Reduction.
constexpr std::array kCombiners = {"", "+", "*", "min", "max"};
constexpr std::array kPartNames = {"", "_sum", "_product", "_min", "_max"};

class Lowering {
 public:
  Lowering(const Source& source, const syntax::Definition& definition, const CheckedSizes* fixed)
      : source_(source),
        definition_(definition),
        fixed_(fixed),
        versions_(definition.tensors.size()) {}

  Flow lower() {
    for (const syntax::Declaration& input : definition_.inputs) {
      versions_[flow_.input_count] = flow_.add({.name = input.name.text,
                                                .type = input.type.value_or(ScalarType::kFloat32),
                                                .shape = convert_all(input.dimensions)});
      ++flow_.input_count;
    }
    for (size_t position = 0; position < definition_.statements.size(); ++position) {
      statement_ = &definition_.statements[position];
      try {
        lower_statement(position);
      } catch (const TooLarge&) {
        if (fixed_ == nullptr) fail_without_sizes(statement_->target, "the shape");
        fail_too_large(source_, statement_->target.offset);
      }
    }
    for (size_t position = 0; position < definition_.outputs.size(); ++position) {
      flow_.outputs.push_back(latest(flow_.input_count + position));
    }
    for (size_t tensor = 0; tensor < versions_.size(); ++tensor) {
      flow_.tensors[latest(tensor)].name = definition_.tensors[tensor];
    }
    return std::move(flow_);
  }

 private:
  int latest(size_t tensor) const { return versions_[tensor].value_or(0); }

  Formulas convert_all(const std::vector<syntax::Term>& terms) const {
    Formulas formulas;
    formulas.reserve(terms.size());
    for (const syntax::Term& term : terms) formulas.push_back(convert(term));
    return formulas;
  }

  // Simplifies nothing, since even `0 * k` makes a loop over k.
  Formula convert(const syntax::Term& term) const {
    Formulas operands = convert_all(term.operands);
    switch (term.form) {
      case Form::kInteger:
        return static_cast<int64_t>(term.number);
      case Form::kReal:
        return real(term.number);
      case Form::kSize: {
        const std::string& name = definition_.sizes[term.symbol];
        return fixed_ != nullptr ? Formula(fixed_->sizes.at(name)) : size(name);
      }
      case Form::kDimension:
        return flow_.tensors[latest(term.symbol)].shape[static_cast<size_t>(term.number)];
      case Form::kIndex:
        return index(statement_->indices[term.symbol].text);
      case Form::kBinding:
        return bindings_[term.symbol];
      case Form::kCast:
        // A cast rounds 16-bit arithmetic, even to the type that it already has.
        if (!is_half_precision(term.type)) return cast(term.type, operands[0]);
        return Formula({.kind = Kind::kCast, .type = term.type, .operands = std::move(operands)});
      case Form::kRead:
        return read(latest(term.symbol), flow_.tensors[latest(term.symbol)].type,
                    std::move(operands), term.offset);
      case Form::kCall:
        return call(term.name, std::move(operands), term.offset);
      default: {
        const bool negates = term.name == "-" && operands.size() == 1;
        return operation(negates ? "negate" : term.name, std::move(operands));
      }
    }
  }

  [[noreturn]] void fail_without_sizes(const syntax::Name& name, std::string_view what) const {
    source_.fail(name.offset,
                 fmt::format("{} of '{}' cannot be written for all sizes at once; give the "
                             "sizes, as with --size, to get the gradient at those",
                             what, name.text));
  }

  Ranges inferred_ranges(const Formulas& bounding, Ranges pinned) const {
    const std::vector<syntax::Name>& names = statement_->indices;
    Formulas left;
    Formulas open;
    for (size_t position = 0; position < names.size(); ++position) {
      const Formula unknown = index(names[position].text);
      const bool is_left = position < statement_->left.size();
      if (is_left) left.push_back(unknown);
      const auto uses = [&](const Formula& formula) { return mentions(formula, unknown); };
      if ((is_left || std::ranges::any_of(bounding, uses)) &&
          std::ranges::count(pinned, unknown, &Range::index) == 0) {
        open.push_back(unknown);
      }
    }
    const auto name_of = [&](const std::string& text) {
      return *std::ranges::find(names, text, &syntax::Name::text);
    };
    Ranges ranges;
    try {
      ranges = infer_ranges(flow_, bounding, std::move(pinned), open, left);
    } catch (const NeedsSizes& error) {
      fail_without_sizes(name_of(error.what()), "the range");
    }
    for (const Formula& unknown : open) {
      if (std::ranges::count(ranges, unknown, &Range::index) > 0) continue;
      source_.fail(
          name_of(unknown->name).offset,
          fmt::format("cannot infer the range of '{0}'; add a clause such as 'where {0} in 0:N'{1}",
                      unknown->name, misspelling_remark(definition_, unknown->name)));
    }
    for (const Range& range : ranges) {
      if (!Domain().proves_at_most(range.end, range.begin)) continue;
      source_.fail(name_of(range.index->name).offset,
                   fmt::format("the range of '{}' is empty at all sizes", range.index->name));
    }
    return ranges;
  }

  Ranges checked_ranges(const Box& box) const {
    Ranges ranges;
    ranges.reserve(box.size());
    for (size_t position = 0; position < box.size(); ++position) {
      ranges.push_back({index(statement_->indices[position].text),
                        static_cast<int64_t>(box[position].low),
                        static_cast<int64_t>(box[position].high) + 1});
    }
    return ranges;
  }

  void lower_statement(size_t position) {
    const syntax::Statement& statement = *statement_;
    Ranges pinned;
    Formulas bounding;
    bindings_.clear();
    for (const syntax::Clause& clause : statement.clauses) {
      const Formulas terms = convert_all(clause.terms);
      bindings_.push_back(labelled(terms[0], clause.name.text));
      if (clause.kind == ClauseKind::kExists) bounding.push_back(terms[0]);
      if (clause.kind != ClauseKind::kRange) continue;
      const auto end = [](const Formula& term) {
        return Domain().simplify(cast(ScalarType::kInt32, without_widening(term)));
      };
      pinned.push_back({index(clause.name.text), end(terms[0]), end(terms[1])});
    }
    Step step{.reduction = statement.reduction,
              .value = convert(statement.value),
              .offset = statement.target.offset};
    bounding.push_back(step.value);
    const std::optional<int> previous = versions_[statement.tensor];
    if (previous && statement.reduction != Reduction::kNone) {
      Formulas left;
      left.reserve(statement.left.size());
      for (const syntax::Name& name : statement.left) left.push_back(index(name.text));
      bounding.push_back(read(*previous, flow_.tensors[*previous].type, std::move(left)));
    }
    const Ranges ranges = fixed_ != nullptr ? checked_ranges(fixed_->boxes[position])
                                            : inferred_ranges(bounding, std::move(pinned));
    for (size_t axis = 0; axis < statement.indices.size(); ++axis) {
      const Formula moving = index(statement.indices[axis].text);
      const bool is_left = axis < statement.left.size();
      if (!is_left && !mentions(step.value, moving)) continue;
      (is_left ? step.left : step.reduced)
          .push_back(*std::ranges::find(ranges, moving, &Range::index));
    }
    step.value = with_clamps(flow_, step);
    assign(std::move(step), previous);
  }

  ScalarType written_type(const Step& step, std::optional<int> previous) const {
    if (previous) return flow_.tensors[*previous].type;
    const size_t output = statement_->tensor - flow_.input_count;
    if (output >= definition_.outputs.size()) return step.value->type;
    return definition_.outputs[output].type.value_or(step.value->type);
  }

  // Does what append_assignment() does.
  void assign(Step step, std::optional<int> previous) {
    const std::string& name = statement_->target.text;
    const ScalarType type = written_type(step, previous);
    const bool keeps = previous && !statement_->resets;
    const auto kind = static_cast<size_t>(step.reduction);
    Ranges whole = step.left;
    Formulas reached;
    for (Range& range : whole) {
      if (range.begin != 0) reached.push_back(operation(">=", {range.index, range.begin}));
      range.begin = 0;
    }
    const bool has_own_part =
        keeps ? step.reduction != Reduction::kNone && (!step.reduced.empty() || !reached.empty())
              : !step.reduced.empty() && step.value->type != type;
    if (has_own_part) {
      if (is_half_precision(step.value->type)) step.value = cast(ScalarType::kFloat32, step.value);
      step.value = flow_.define(name + kPartNames.at(kind), step);
      step.reduced.clear();
    }
    if (keeps) {
      const Formula kept = flow_.element(*previous, whole);
      if (!is_half_precision(type) && promote(step.value->type, type) != type) {
        step.value = cast(type, step.value);
      }
      if (step.reduction != Reduction::kNone) {
        step.value = operation(kCombiners.at(kind), {kept, step.value});
      } else {
        for (const Formula& test : reached) step.value = operation("?", {test, step.value, kept});
      }
      step.left = whole;
      step.reduction = Reduction::kNone;
    }
    step.value = cast(type, step.value);
    const int count = ++writes_[statement_->tensor];
    flow_.define(fmt::format("{}_{}", name, count), std::move(step));
    versions_[statement_->tensor] = flow_.steps.back().tensor;
  }

  const Source& source_;
  const syntax::Definition& definition_;
  const CheckedSizes* fixed_;
  Flow flow_;
  std::vector<std::optional<int>> versions_;  // by position in Definition::tensors
  std::map<int, int> writes_;                 // likewise
  const syntax::Statement* statement_ = nullptr;
  Formulas bindings_;  // by clause
};

}  // namespace

Flow lower(const Source& source, const syntax::Definition& definition, const CheckedSizes* fixed) {
  return Lowering(source, definition, fixed).lower();
}

void fail_too_large(const Source& source, int offset) {
  source.fail(offset, fmt::format("the gradient of this statement passes the limit of {} "
                                  "operations, or of {} in depth; split it across statements",
                                  kMaxExpressionTerms, kMaxDepth));
}

}  // namespace tctune::lang::gradient
