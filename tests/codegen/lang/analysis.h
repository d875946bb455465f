#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <string>

#include "codegen/lang/front_end.h"

// Shorthand for the front end's tests.
namespace tctune::lang {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

// A definition with the one output y.
inline PlainProblem problem_of(std::string_view inputs, std::string_view body, Sizes sizes = {}) {
  return {.source = fmt::format("def f({}) -> (y) {{\n{}\n}}\n", inputs, body),
          .sizes = std::move(sizes)};
}

inline Program program_of(std::string_view inputs, std::string_view body, Sizes sizes = {}) {
  return analyze(problem_of(inputs, body, std::move(sizes)));
}

// The first line of the message, which leaves out the quoted source.
inline std::string first_line(const std::string& message) {
  return message.substr(0, message.find('\n'));
}

template <typename Action>
std::string refusal_of(Action action) {
  try {
    action();
  } catch (const InputError& error) {
    return first_line(error.what());
  }
  return "accepted";
}

inline std::string error_of(const PlainProblem& problem) {
  return refusal_of([&] { analyze(problem); });
}

inline std::string error_of(std::string_view inputs, std::string_view body, Sizes sizes = {}) {
  return error_of(problem_of(inputs, body, std::move(sizes)));
}

inline std::vector<std::string> warnings_of(const Program& program) {
  std::vector<std::string> lines(program.warnings.size());
  std::ranges::transform(program.warnings, lines.begin(), first_line);
  return lines;
}

inline Tensor first_output(const Program& program) {
  return *std::ranges::find(program.tensors, Role::kOutput, &Tensor::role);
}

// The printed statements, without their clauses.
inline std::vector<std::string> statements_of(const Program& program) {
  std::vector<std::string> lines;
  for (std::string rest = to_string(program); !rest.empty(); rest.erase(0, rest.find('\n') + 1)) {
    lines.push_back(rest.substr(0, std::min(rest.find('\n'), rest.find(" where "))));
  }
  lines.erase(lines.begin(), lines.begin() + std::ssize(program.tensors));
  return lines;
}

inline std::string repeated(std::string_view text, int times) {
  std::string result;
  for (int count = 0; count < times; ++count) result += text;
  return result;
}

}  // namespace tctune::lang
