#pragma once

#include <string>
#include <vector>

#include "codegen/onnx/draft.h"
#include "codegen/onnx/import.h"

namespace tctune::onnx {

// Names and prints what the outputs need of a finished draft.
ImportedModel write_definition(const std::string& name, const Draft& draft,
                               const std::vector<const Storage*>& inputs,
                               const std::vector<const Storage*>& outputs);

}  // namespace tctune::onnx
