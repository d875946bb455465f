#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "codegen/onnx/call.h"
#include "codegen/onnx/import.h"

namespace tctune::onnx {

// A user's TC definition that stands for an operator. It takes the node's inputs and gives its
// outputs, in order. The node's attributes are its template constants.
struct CustomOperator {
  std::string filename;
  std::string source;  // the definition alone, on the lines where the file has it
  std::set<std::string> placeholders;

  std::vector<std::string> objections_to(const Node& node) const;
  Tensors lower(const Call& call) const;
};

// By name. Throws InputError for a file with no definition, or a name that is defined twice.
std::map<std::string, CustomOperator> read_custom_operators(const std::vector<OperatorFile>& files);

}  // namespace tctune::onnx
