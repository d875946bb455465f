#pragma once

#include <string>
#include <vector>

#include "codegen/generate.h"
#include "codegen/lang/program.h"
#include "tctune/v1/debugging.pb.h"
#include "tctune/v1/problem.pb.h"

namespace tctune::debug {

// For each statement in the text, the name of what it writes: its tensor's own for the last write,
// and NAME.1, NAME.2 and so on for those before. No identifier has a dot. It needs no sizes.
std::vector<std::string> version_names(const v1::Problem& problem);

// Ties a checked program to its text. The front end drops some statements and splits others, and a
// line can hold several. Every `tensor` here is a position in Program::tensors.
class Listing {
 public:
  // `program` is the problem's, and must outlive this.
  Listing(const v1::Problem& problem, const lang::Program& program);

  const lang::Program& program() const { return program_; }

  // An input's name, or as in version_names().
  const std::string& name_of(int tensor) const;
  // The statement that writes it, which an input lacks.
  const v1::SourceStatement& statement_of(int tensor) const;
  // False for what a statement only passes through, such as a half-precision sum's float32 total.
  bool is_result(int tensor) const;

  // Those that no output needs, and that so never run.
  std::vector<v1::SourceStatement> unused_statements() const;

  // For each launch, the statements that it computes, fused ones included.
  std::vector<std::vector<v1::SourceStatement>> statements_by_launch(
      const std::vector<std::vector<codegen::LaunchResult>>& results) const;

 private:
  const lang::Program& program_;
  // These three follow the text.
  std::vector<v1::SourceStatement> statements_;
  std::vector<std::string> names_;
  std::vector<int> results_;  // the tensor that each leaves
  std::vector<int> writers_;  // for each tensor, a position in those
};

}  // namespace tctune::debug
