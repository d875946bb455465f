# Programs that measure speed. They are not tests, since a loaded machine would fail them.
find_package(benchmark CONFIG REQUIRED)

add_executable(emulator_bench emulator_bench.cc)
target_link_libraries(emulator_bench PRIVATE tctune_emulator_harness benchmark::benchmark_main)

# The benchmark of kernels is a Python package. These test its parts, and time nothing.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
set(environment PYTHONDONTWRITEBYTECODE=1 TCTUNE_BUILD=${PROJECT_BINARY_DIR})
foreach(part code judge run)
  add_test(NAME bench.${part} COMMAND Python3::Interpreter -m unittest unit.${part}_test
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(bench.${part} PROPERTIES
    LABELS bench ENVIRONMENT "${environment}" TIMEOUT 900)
endforeach()

add_subdirectory(search)
add_subdirectory(model)
add_subdirectory(service)
add_subdirectory(fleet)
add_subdirectory(dashboard)
