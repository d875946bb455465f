#include "codegen/lang/gradient/writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "codegen/lang/gradient/statement_text.h"

namespace tctune::lang::gradient {
namespace {

constexpr size_t kSignatureIndent = 4;
constexpr size_t kLongestResults = 90;

std::vector<int> gradients_of(const std::vector<Adjoint>& adjoints) {
  std::vector<int> gradients(adjoints.size());
  std::ranges::transform(adjoints, gradients.begin(), &Adjoint::gradient);
  return gradients;
}

template <typename Element>
std::vector<Element> concatenated(std::vector<Element> first, const std::vector<Element>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class Writer {
 public:
  Writer(Source& source, const syntax::Definition& definition, const Flow& flow,
         const Backward& backward, const Sizes* sizes)
      : source_(source), definition_(definition), flow_(flow), backward_(backward), sizes_(sizes) {
    names_.tensors.resize(flow.tensors.size());
  }

  Gradient write(bool save) {
    const std::vector<int> given = gradients_of(backward_.given);
    const std::vector<int> found = gradients_of(backward_.found);
    std::set<int> needed(found.begin(), found.end());
    std::vector<Step> steps = steps_for(backward_.steps, needed);
    std::vector<int> saved;
    std::vector<int> passed;  // the outputs of the forward definition
    if (save) {
      passed = flow_.outputs;
      for (const Step& step : flow_.steps) {
        if (!needed.contains(step.tensor)) continue;
        saved.push_back(step.tensor);
        if (std::ranges::count(flow_.outputs, step.tensor) == 0) passed.push_back(step.tensor);
      }
      needed.insert(passed.begin(), passed.end());
    }
    const std::vector<Step> forward = steps_for(flow_.steps, needed);
    choose_names(concatenated(forward, steps), save);

    Gradient gradient{.name = definition_.name.text + (save ? "_backward" : "_grad")};
    if (save) {
      gradient.forward_name = definition_.name.text + "_forward";
      gradient.source = definition_text(gradient.forward_name, {}, passed, forward) + "\n";
    } else {
      steps = concatenated(forward, steps);
    }
    const std::vector<int> taken = concatenated(saved, given);
    gradient.source += add_sizes(taken);
    gradient.source += definition_text(gradient.name, taken, found, steps);
    for (const int tensor : saved) gradient.saved.push_back(names_.tensors[tensor]);
    gradient.output_gradients = named(backward_.given);
    gradient.input_gradients = named(backward_.found);
    return gradient;
  }

 private:
  // In order of how much the name matters to a caller.
  void choose_names(const std::vector<Step>& steps, bool save) {
    std::set<std::string> functions;
    for (const Step& step : steps) {
      visit(step.value, [&](const Formula& part) {
        if (part->kind == Kind::kCall) functions.insert(part->name);
        if (part->kind == Kind::kCast) functions.insert(type_spelling(part->type));
      });
    }
    for (const std::string& function : functions) names_.taken.claim(function);
    for (const std::string& name : definition_.sizes) {
      names_.sizes.emplace(size(name), claim_public(name, definition_.name.offset));
    }
    for (size_t input = 0; input < flow_.input_count; ++input) {
      name_public(static_cast<int>(input), definition_.inputs[input].name.offset);
    }
    const auto offset_of_output = [&](int tensor) {
      const auto position = std::ranges::find(flow_.outputs, tensor) - flow_.outputs.begin();
      return definition_.outputs[position].name.offset;
    };
    if (save) {
      for (const int output : flow_.outputs) name_public(output, offset_of_output(output));
    }
    for (const Adjoint& adjoint : backward_.given) {
      name_public(adjoint.gradient, offset_of_output(adjoint.tensor));
    }
    for (const Adjoint& adjoint : backward_.found) {
      name_public(adjoint.gradient, definition_.inputs[adjoint.tensor].name.offset);
    }
    const std::set<std::string> own(definition_.tensors.begin(), definition_.tensors.end());
    for (const bool is_own : {true, false}) {
      for (const Step& step : steps) {
        const std::string& wish = flow_.tensors[step.tensor].name;
        std::string& name = names_.tensors[step.tensor];
        if (name.empty() && own.contains(wish) == is_own) name = names_.taken.claim(wish);
      }
    }
  }

  std::string claim_public(const std::string& wish, int offset) {
    std::string name = names_.taken.claim(wish);
    if (name != wish) {
      source_.warn(offset, fmt::format("the gradient needs the name '{}' for something else, so it "
                                       "calls this '{}'",
                                       wish, name));
    }
    return name;
  }

  void name_public(int tensor, int offset) {
    names_.tensors[tensor] = claim_public(flow_.tensors[tensor].name, offset);
  }

  // A dimension is one name or one number. Returns a comment that says what each new name is.
  std::string add_sizes(const std::vector<int>& tensors) {
    std::string comment;
    std::map<Formula, std::string> added;
    for (const int position : tensors) {
      const Variable& tensor = flow_.tensors[position];
      for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
        const Formula& extent = tensor.shape[axis];
        if (extent->kind == Kind::kSize || number_for(extent) || added.contains(extent)) continue;
        const std::string base =
            tensor.name.starts_with("d_") ? tensor.name.substr(2) : tensor.name;
        std::string name = names_.taken.claim(fmt::format("{}_{}", base, tensor.index_names[axis]));
        comment += fmt::format("# {} is {}.\n", name, extent_text(extent, names_));
        added.emplace(extent, std::move(name));
      }
    }
    names_.sizes.merge(added);
    return comment;
  }

  std::optional<int64_t> number_for(const Formula& extent) const {
    return sizes_ != nullptr ? value_at(extent, *sizes_) : extent.integer();
  }

  std::string declaration_text(int position) const {
    const Variable& tensor = flow_.tensors[position];
    std::vector<std::string> dimensions;
    dimensions.reserve(tensor.shape.size());
    for (const Formula& extent : tensor.shape) {
      const auto name = names_.sizes.find(extent);
      dimensions.push_back(name != names_.sizes.end()
                               ? name->second
                               : std::to_string(number_for(extent).value_or(0)));
    }
    const std::string shape =
        dimensions.empty() ? "" : fmt::format("({})", fmt::join(dimensions, ", "));
    return fmt::format("{}{} {}", type_spelling(tensor.type), shape, names_.tensors[position]);
  }

  // It takes the original inputs, and then `taken`.
  std::string definition_text(const std::string& name, const std::vector<int>& taken,
                              const std::vector<int>& results,
                              const std::vector<Step>& steps) const {
    std::vector<std::string> pieces;
    pieces.reserve(flow_.input_count + taken.size() + results.size());
    for (size_t input = 0; input < flow_.input_count; ++input) {
      pieces.push_back(declaration_text(static_cast<int>(input)) + ",");
    }
    for (const int tensor : taken) pieces.push_back(declaration_text(tensor) + ",");
    pieces.back().back() = ')';
    const size_t first_result = pieces.size();
    for (const int tensor : results) pieces.push_back(names_.tensors[tensor] + ",");
    pieces[first_result].insert(0, "-> (");
    pieces.back().replace(pieces.back().size() - 1, 1, ") {");
    std::string text = fmt::format("def {}({}", name, pieces[0]);
    // The results stay together if a line can hold them.
    const std::string tail =
        fmt::to_string(fmt::join(std::span(pieces).subspan(first_result), " "));
    if (tail.size() <= kLongestResults) {
      pieces.resize(first_result);
      pieces.push_back(tail);
    }
    for (size_t next = 1; next < pieces.size(); ++next) {
      append_wrapped(text, pieces[next], kSignatureIndent);
    }
    text += '\n';
    for (const Step& step : steps) text += statement_text(flow_, step, names_);
    return text + "}\n";
  }

  std::vector<GradientName> named(const std::vector<Adjoint>& adjoints) const {
    std::vector<GradientName> pairs;
    pairs.reserve(adjoints.size());
    for (const Adjoint& adjoint : adjoints) {
      pairs.push_back({flow_.tensors[adjoint.tensor].name, names_.tensors[adjoint.gradient]});
    }
    return pairs;
  }

  Source& source_;
  const syntax::Definition& definition_;
  const Flow& flow_;
  const Backward& backward_;
  const Sizes* sizes_;
  Names names_;
};

}  // namespace

Gradient write_gradient(Source& source, const syntax::Definition& definition, const Flow& flow,
                        const Backward& backward, bool save, const Sizes* sizes) {
  return Writer(source, definition, flow, backward, sizes).write(save);
}

std::optional<int64_t> value_at(const Formula& extent, const Sizes& sizes) {
  const Formula numbers = rewrite(extent, [&](const Formula& part) {
    const auto found = part->kind == Kind::kSize ? sizes.find(part->name) : sizes.end();
    return found == sizes.end() ? part : Formula(found->second);
  });
  return Domain().simplify(numbers).integer();
}

}  // namespace tctune::lang::gradient
