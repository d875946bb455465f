tctune_test(reference_test
  SOURCES check_test.cc harness.cc interpreter.cc random_programs_test.cc tolerance_test.cc
    values_test.cc workloads_test.cc
  LIBRARIES tctune_lang tctune_reference
  PRECOMPILE <fmt/format.h> <gmock/gmock.h>)
