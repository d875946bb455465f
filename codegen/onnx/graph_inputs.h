#pragma once

#include <map>
#include <string>
#include <vector>

#include "codegen/onnx/graph_walk.h"
#include "codegen/onnx/import.h"

namespace tctune::onnx {

struct GraphInputs {
  std::map<std::string, Value> values;   // leaves out those that have an initializer and no binding
  std::vector<const Storage*> storages;  // of those that are not constants, in the model's order
};

// Gives the graph's inputs their shapes, from the sizes and bindings in `options`.
GraphInputs declare_inputs(const Graph& graph, const ImportOptions& options, Draft& draft,
                           Problems& problems);

}  // namespace tctune::onnx
