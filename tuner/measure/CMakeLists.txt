# What a device and its children share.
tctune_library(tctune_measure_common
  SOURCES exposed.cc layout.cc manifest.cc ptx_signature.cc separate_stages.cc work.cc
  PUBLIC tctune_process tctune_lang tctune_check)

# Its users also need the program tctune-child.
tctune_library(tctune_measure
  SOURCES arguments.cc child_device.cc cpu.cc device.cc final_ranking.cc reference_cache.cc
    target_description.cc
  PUBLIC tctune_compile
  PRIVATE tctune_measure_common tctune_target nlohmann_json::nlohmann_json)
# It reads a dozen values, and the JSON library is slow to optimise.
set_source_files_properties(target_description.cc PROPERTIES COMPILE_OPTIONS -O0)

# The only program that links Halide, or loads NVRTC or the CUDA driver.
add_executable(tctune-child
  child/checker.cc child/device_tasks.cc child/emulator_executor.cc child/expectations.cc
  child/lazy_buffer.cc child/main.cc child/partial_results.cc child/random_inputs.cc
  child/reference_tasks.cc child/sampled_check.cc child/sampled_result.cc)
target_link_libraries(tctune-child PRIVATE
  tctune_cuda_device tctune_emulator tctune_measure_common tctune_nvrtc tctune_reference)
tctune_precompile(tctune-child <fmt/format.h> <google/protobuf/message.h>
  <google/protobuf/map_field_inl.h>)
