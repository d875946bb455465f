tctune_test(generator_test
  SOURCES index_test.cc odd_programs_test.cc plan_test.cc execution_test.cc networks_test.cc
  LIBRARIES tctune_codegen tctune_stand_in_support tctune_test_evaluation tctune_test_programs)
