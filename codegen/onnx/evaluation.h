#pragma once

#include <string_view>

#include "codegen/onnx/expression.h"

// Works out, during the import, expressions whose `is_known` is set.
namespace tctune::onnx {

bool can_evaluate(std::string_view builtin);

// For an expression with no index.
Number evaluate(const Expression& value);

Array evaluate(const Statement& statement);

}  // namespace tctune::onnx
