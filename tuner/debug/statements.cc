#include "tuner/debug/statements.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>

#include "tuner/debug/findings.h"
#include "tuner/debug/non_finite.h"
#include "tuner/debug/subscripts.h"

namespace tctune::debug {
namespace {

// Follows NaNs back through the statements that passed them on.
class Ancestry {
 public:
  Ancestry(const Listing& listing, const Contents& contents, const std::stop_token& stop) {
    for (const lang::Statement& statement : listing.program().statements) {
      writers_.try_emplace(statement.tensor, listing, statement, contents, stop);
    }
  }

  // Nothing for one that a statement wrote on purpose.
  std::optional<Element> input_behind(Element element) {
    while (writers_.contains(element.tensor)) {
      const Value value = writers_.at(element.tensor).account_for(element.offset);
      if (value.origin != Origin::kInherited) return std::nullopt;
      element = value.source;
    }
    return element;
  }

 private:
  std::map<int, NonFiniteValues> writers_;
};

// An input may well hold NaNs where nothing reads it, as in padding.
std::optional<v1::Finding> find_passed_nan(const Listing& listing, const Contents& contents,
                                           const std::stop_token& stop) {
  Ancestry ancestry(listing, contents, stop);
  const std::vector<lang::Tensor>& tensors = listing.program().tensors;
  for (int tensor = 0; tensor < std::ssize(tensors); ++tensor) {
    if (tensors[tensor].role != lang::Role::kOutput) continue;
    const NamedTensor output = NamedTensor::of(listing, contents, tensor);
    for (int64_t offset = 0, count = output.real_count(); offset < count; ++offset) {
      if (!std::isnan(output.at(offset))) continue;
      const std::optional<Element> source = ancestry.input_behind({tensor, offset});
      if (!source) continue;
      const NamedTensor input = NamedTensor::of(listing, contents, source->tensor);
      v1::Finding finding = findings_of_input(input).front();
      finding.mutable_message()->append(
          fmt::format("\n  no statement makes a NaN, but that of {} reaches {}",
                      spell_element(input.name, input.shape, source->offset),
                      spell_element(output.name, output.shape, offset)));
      return finding;
    }
  }
  return std::nullopt;
}

}  // namespace

v1::RunCheck check_statements(const Listing& listing, const Contents& contents,
                              const std::stop_token& stop) {
  const lang::Program& program = listing.program();
  std::vector<v1::Finding> notes;
  for (int tensor = 0; tensor < std::ssize(program.tensors); ++tensor) {
    if (program.tensors[tensor].role != lang::Role::kInput) continue;
    std::ranges::move(findings_of_input(NamedTensor::of(listing, contents, tensor)),
                      std::back_inserter(notes));
  }
  const bool has_nan_input =
      std::ranges::count(notes, v1::FINDING_KIND_NAN, &v1::Finding::kind) > 0;

  std::optional<v1::Finding> failure;
  for (const lang::Statement& statement : program.statements) {
    // A clamped read can be the cause of a bad value, so it comes first.
    failure = find_bad_subscript(listing, statement, contents, stop);
    if (!failure) failure = NonFiniteValues(listing, statement, contents, stop).find(notes);
    if (failure) break;
  }
  if (!failure && has_nan_input) failure = find_passed_nan(listing, contents, stop);
  return make_verdict(std::move(failure), std::move(notes));
}

}  // namespace tctune::debug
