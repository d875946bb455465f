# Programs that measure speed. They are not tests, since a loaded machine would fail them.
find_package(benchmark CONFIG REQUIRED)

add_executable(emulator_bench emulator_bench.cc)
target_link_libraries(emulator_bench PRIVATE tctune_emulator_harness benchmark::benchmark_main)
