#pragma once

#include "codegen/onnx/draft.h"

namespace tctune::onnx {

// The parts have one type. Throws InputError if their shapes differ in any other dimension.
Tensor concatenated(Draft& draft, const Tensors& parts, int dimension, std::string_view role = "");

}  // namespace tctune::onnx
