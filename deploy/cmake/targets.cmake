# How tctune's libraries and tests are declared.

option(TCTUNE_PRECOMPILED_HEADERS "Precompile third-party headers" ON)

# Precompiles the third-party headers in ARGN, written as <name>, for a target.
function(tctune_precompile target)
  if(TCTUNE_PRECOMPILED_HEADERS AND ARGN)
    target_precompile_headers(${target} PRIVATE ${ARGN})
  endif()
endfunction()

# tctune_library(NAME SOURCES ... [PUBLIC libraries] [PRIVATE libraries] [PRECOMPILE headers])
function(tctune_library name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "SOURCES;PUBLIC;PRIVATE;PRECOMPILE")
  add_library(${name} STATIC ${given_SOURCES})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_link_libraries(${name} PUBLIC ${given_PUBLIC} PRIVATE ${given_PRIVATE})
  tctune_precompile(${name} ${given_PRECOMPILE})
endfunction()

# tctune_test(NAME [HARDWARE] SOURCES ... [LIBRARIES libraries] [DEPENDS programs]
#   [PRECOMPILE headers])
# A GoogleTest program. Each of its cases is a CTest test, labelled NAME. With HARDWARE, those whose
# names start with "Hardware" are labelled "hardware" instead, and have the GPU to themselves.
function(tctune_test name)
  cmake_parse_arguments(PARSE_ARGV 1 given "HARDWARE" "" "SOURCES;LIBRARIES;DEPENDS;PRECOMPILE")
  add_executable(${name} ${given_SOURCES})
  # Test bodies run once, so optimising them only slows the build.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${given_LIBRARIES} tctune_test_support GTest::gmock_main)
  if(given_DEPENDS)
    add_dependencies(${name} ${given_DEPENDS})
  endif()
  tctune_precompile(${name} ${given_PRECOMPILE})
  set(discovery DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
  if(given_HARDWARE)
    gtest_discover_tests(${name} ${discovery} TEST_FILTER Hardware*
      PROPERTIES LABELS hardware RESOURCE_LOCK gpu TIMEOUT 900)
    list(APPEND discovery TEST_FILTER -Hardware*)
  endif()
  gtest_discover_tests(${name} ${discovery} PROPERTIES LABELS ${name} TIMEOUT 900)
endfunction()
