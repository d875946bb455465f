#pragma once

#include <optional>

#include "codegen/lang/typing.h"

namespace tctune::lang {

// A statement that has been typed and given its ranges.
struct Assignment {
  const syntax::Statement& statement;
  const Tensor& tensor;         // the version that it writes
  std::optional<int> previous;  // the version before, if it is an update
  const Value& value;
  const Box& box;
  int line = 0;
};

// Reads the element of a tensor that the left side's indices name.
Expression read_element(const Builder& builder, const Program& program, int tensor);

// Adds one statement, or a reduction and then a statement that converts it or folds it into the
// previous version. The last tensor added is the new version. Each new statement has an axis for
// every index of the syntax; prune_and_renumber() drops and orders them.
void append_assignment(const Assignment& assignment, Program& program);

}  // namespace tctune::lang
