# What turns typed words into values and values into text. It needs no service, so it tests alone.
tctune_library(tctune_cli_text
  SOURCES format.cc values.cc
  PUBLIC tctune_proto
  PRIVATE absl::strings absl::time)

add_executable(tctune
  arguments.cc chrome_trace.cc command_table.cc configuration.cc console.cc daemon.cc
  dashboard_command.cc database_commands.cc destination.cc dump_folder.cc fetch_locked.cc
  following.cc grad_command.cc input_files.cc interrupt.cc job_commands.cc kernel_folder.cc
  kernel_list.cc local_bundle.cc lockfile.cc main.cc onnx_command.cc original_cache.cc
  private_serving.cc program_commands.cc progress.cc reports.cc requests.cc run_commands.cc
  server_commands.cc service.cc settings_file.cc sharing_commands.cc token_command.cc traces.cc
  tune_list.cc worker_command.cc)
target_link_libraries(tctune PRIVATE
  tctune_cli_text tctune_client tctune_server tctune_measure tctune_compile tctune_debug tctune_lang
  tctune_onnx tctune_onnx_proto tctune_target absl::cleanup absl::time CLI11::CLI11
  nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
# Nothing here is hot, and CLI11 is slow to optimise.
target_compile_options(tctune PRIVATE -O1)
set_source_files_properties(arguments.cc PROPERTIES
  COMPILE_DEFINITIONS TCTUNE_VERSION="${PROJECT_VERSION}"
  COMPILE_OPTIONS -O0
  SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(chrome_trace.cc PROPERTIES COMPILE_OPTIONS -O0
  SKIP_PRECOMPILE_HEADERS ON)
tctune_precompile(tctune <fmt/format.h> <filesystem> <google/protobuf/message.h>
  <google/protobuf/map_field_inl.h>)
add_dependencies(tctune tctune-child)
