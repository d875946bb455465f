find_package(ONNX CONFIG REQUIRED)

# Only ONNX's messages are used. Its checker and shape inference stop at an older opset than
# today's exporters write.
tctune_library(tctune_onnx
  SOURCES array.cc call.cc custom_operators.cc draft.cc evaluation.cc expression.cc
    external_data.cc graph_inputs.cc graph_walk.cc import.cc index_arithmetic.cc names.cc
    problems.cc reader.cc statement_printer.cc tensor.cc writer.cc
    operators/activations.cc operators/arithmetic.cc operators/attention.cc operators/constants.cc
    operators/convolutions.cc operators/gathers.cc operators/joining.cc operators/layout.cc
    operators/losses.cc operators/maths.cc operators/normalization.cc operators/pointwise.cc
    operators/pooling.cc operators/products.cc operators/reductions.cc operators/resize.cc
    operators/sweep.cc operators/table.cc operators/windows.cc
  PUBLIC tctune_lang
  PRIVATE onnx_proto)
# Nothing here is hot.
target_compile_options(tctune_onnx PRIVATE -O1)
