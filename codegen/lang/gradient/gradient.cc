#include "codegen/lang/gradient/gradient.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "codegen/lang/gradient/lowering.h"
#include "codegen/lang/gradient/statement_text.h"
#include "codegen/lang/gradient/work_limit.h"
#include "codegen/lang/gradient/writer.h"
#include "codegen/lang/parser.h"
#include "codegen/lang/resolver.h"

namespace tctune::lang {
namespace {

using gradient::CheckedSizes;
using gradient::Flow;

// A search of fewer steps costs about as much as a few launches.
constexpr double kLargeSearch = 1e8;

std::vector<int> wanted_inputs(const Source& source, const syntax::Definition& definition,
                               const Flow& flow, const std::vector<std::string>& wrt) {
  const std::span<const std::string> inputs(definition.tensors.data(), flow.input_count);
  for (const std::string& name : wrt) {
    if (std::ranges::count(inputs, name) > 0) continue;
    throw InputError(
        fmt::format("cannot differentiate with respect to '{}': the inputs of '{}' are "
                    "{}{}",
                    name, definition.name.text, quoted_list(inputs), suggest(name, inputs)));
  }
  std::vector<int> wanted;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const ScalarType type = flow.tensors[input].type;
    const bool is_named = std::ranges::count(wrt, inputs[input]) > 0;
    if (is_named && !is_float(type)) {
      source.fail(definition.inputs[input].name.offset,
                  fmt::format("'{}' is {}, and only a float input has a gradient", inputs[input],
                              dtype_name(type)));
    }
    if (is_named || (wrt.empty() && is_float(type))) wanted.push_back(static_cast<int>(input));
  }
  const bool has_float_output = std::ranges::any_of(
      flow.outputs, [&](int output) { return is_float(flow.tensors[output].type); });
  if (wanted.empty() || !has_float_output) {
    source.fail(definition.name.offset,
                fmt::format("'{}' has no float {}, so it has no gradient", definition.name.text,
                            wanted.empty() ? "input" : "output"));
  }
  return wanted;
}

// One gradient should serve all sizes, so they are fixed only if a range needs them.
Flow flow_of(const Source& source, const syntax::Definition& definition,
             const std::optional<CheckedSizes>& checked) {
  try {
    return gradient::lower(source, definition, nullptr);
  } catch (const SourceError&) {
    if (!checked) throw;
    return gradient::lower(source, definition, &*checked);
  }
}

void warn_about_search(Source& source, const Flow& flow, const gradient::Search& search,
                       const Sizes& sizes) {
  double steps = 1;
  std::vector<std::string> unknown;
  for (const gradient::Formula& extent : search.extents) {
    if (const std::optional<int64_t> value = gradient::value_at(extent, sizes)) {
      steps *= static_cast<double>(*value);
    } else {
      const std::string text = gradient::extent_text(extent, {});
      unknown.push_back(extent->operands.empty() ? text : fmt::format("({})", text));
    }
  }
  if (unknown.empty() && steps < kLargeSearch) return;
  if (steps > 1) unknown.push_back(fmt::format("{:.0f}", steps));
  source.warn(search.offset,
              fmt::format("TC has no scatter, so the gradient of this gather tests every lookup "
                          "for each element of '{}', which takes {} steps; that is slow for a "
                          "large table",
                          flow.tensors[search.table].name, fmt::join(unknown, " * ")));
}

// A gradient is larger than its program, so it can pass a limit that the program keeps.
void check_limits(const Source& source, const syntax::Definition& original,
                  const Gradient& gradient) {
  try {
    Source text(gradient.name, gradient.source, {});
    syntax::Definition definition = parse_definition(text, gradient.name);
    resolve(text, definition);
    check_types(text, definition);
  } catch (const InputError& error) {
    source.fail(original.name.offset,
                fmt::format("TC cannot hold the gradient of '{}': {}", original.name.text,
                            std::string_view(error.what(), std::strcspn(error.what(), "\n"))));
  }
}

}  // namespace

Gradient differentiate(const PlainProblem& problem, const GradientOptions& options) {
  Source source(problem.filename, problem.source, problem.constants);
  syntax::Definition definition = parse_definition(source, problem.definition);
  resolve(source, definition);
  std::optional<CheckedSizes> checked;
  if (problem.sizes.empty() && !definition.sizes.empty()) {
    check_types(source, definition);
  } else {
    check(source, definition, problem.sizes,
          &checked.emplace(CheckedSizes{.sizes = problem.sizes}).boxes);
  }

  const gradient::WorkLimit limit;
  Flow flow = flow_of(source, definition, checked);
  const std::vector<int> wanted = wanted_inputs(source, definition, flow, options.wrt);
  const gradient::Backward backward = gradient::run_backward(source, flow, wanted, options.save);
  for (const gradient::Search& search : backward.searches) {
    warn_about_search(source, flow, search, problem.sizes);
  }
  Gradient result = gradient::write_gradient(source, definition, flow, backward, options.save,
                                             checked ? &problem.sizes : nullptr);
  check_limits(source, definition, result);
  result.warnings = source.warnings();
  return result;
}

}  // namespace tctune::lang
