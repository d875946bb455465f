tctune_library(tctune_test_support
  SOURCES files.cc workloads.cc
  PUBLIC fmt::fmt GTest::gmock
  PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(tctune_test_support PRIVATE -O0)
# One file holds the checkout's path, so that the others compile alike in every checkout.
set_source_files_properties(files.cc PROPERTIES
  COMPILE_DEFINITIONS TCTUNE_SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}")
