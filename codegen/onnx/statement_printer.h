#pragma once

#include <map>
#include <set>
#include <string>

#include "codegen/onnx/expression.h"

namespace tctune::onnx {

struct TensorNames {
  std::map<const Storage*, std::string> of;
  std::set<std::string> all;
};

// TC's usual spelling.
std::string_view type_spelling(ScalarType type);

// A literal of TC, or an expression of literals where it has none.
std::string literal_text(ScalarType type, Number number);

// The statement of `storage` as indented lines. It gives a range only to the indices that need one,
// and binds what it would otherwise repeat.
std::string print_statement(const Storage& storage, const TensorNames& names);

}  // namespace tctune::onnx
