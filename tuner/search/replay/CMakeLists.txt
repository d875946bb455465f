tctune_library(tctune_replay
  SOURCES csv.cc measured_space.cc replay.cc
  PUBLIC tctune_strategy
  PRIVATE absl::strings fmt::fmt ZLIB::ZLIB)

add_executable(tctune-replay main.cc)
target_link_libraries(tctune-replay PRIVATE tctune_replay CLI11::CLI11 fmt::fmt)
# Nothing here is hot, and CLI11 is slow to optimise.
target_compile_options(tctune-replay PRIVATE -O0)
target_compile_definitions(tctune-replay PRIVATE TCTUNE_VERSION="${PROJECT_VERSION}")
