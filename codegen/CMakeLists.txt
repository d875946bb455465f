add_subdirectory(runtime)
add_subdirectory(lang)

tctune_library(tctune_target SOURCES target.cc PUBLIC tctune_proto)

tctune_library(tctune_codegen
  SOURCES generate.cc
    ir/access.cc ir/effort.cc ir/expression.cc ir/index.cc ir/printer.cc ir/simplify.cc
    ir/statement.cc ir/verify.cc
    schedule/arrangement.cc schedule/axis_group.cc schedule/contraction.cc
    schedule/contraction_mapping.cc schedule/contraction_schedule.cc
    schedule/cooperative_schedule.cc schedule/decisions.cc schedule/elements.cc
    schedule/compared_values.cc schedule/equal_stages.cc schedule/reindexing.cc
    schedule/footprint.cc schedule/fusion.cc schedule/general_schedule.cc schedule/inlining.cc
    schedule/mapping_space.cc schedule/operand_tile.cc schedule/option_points.cc schedule/pins.cc
    schedule/pipeline.cc schedule/prefetch.cc schedule/register_tiles.cc schedule/row_kernel.cc
    schedule/row_layout.cc schedule/schedule.cc schedule/split_reduction.cc schedule/stage.cc
    schedule/stage_space.cc schedule/staged_mapping.cc schedule/staged_schedule.cc
    schedule/team_reduction.cc schedule/tensor_core_tiles.cc schedule/translate.cc
    cuda/allocate.cc cuda/device_functions.cc cuda/expression_printer.cc cuda/hoist_offsets.cc
    cuda/kernel_printer.cc cuda/launch_bounds.cc cuda/lower.cc cuda/naming.cc cuda/plan.cc
    cuda/shared_layout.cc cuda/split_addresses.cc cuda/vectorize.cc
  PUBLIC tctune_lang tctune_target
  PRECOMPILE <algorithm> <functional> <map> <memory> <string> <vector> <fmt/format.h>
    <google/protobuf/message.h>)
add_subdirectory(onnx)
