add_executable(search_bench search_bench.cc)
target_link_libraries(search_bench PRIVATE tctune_replay absl::strings fmt::fmt)

add_executable(workload_bench memory.cc workload_bench.cc)
target_link_libraries(workload_bench PRIVATE
  tctune_search tctune_codegen tctune_lang tctune_measure tctune_test_support absl::strings)
# Nothing here is hot.
target_compile_options(workload_bench PRIVATE -O0)
add_dependencies(workload_bench tctune-child)

add_executable(stages_bench memory.cc stages_bench.cc)
target_link_libraries(stages_bench PRIVATE tctune_server tctune_test_support absl::strings)
target_compile_options(stages_bench PRIVATE -O0)
add_dependencies(stages_bench tctune-child)
