tctune_test(measure_test
  SOURCES candidates.cc evaluate_test.cc run_test.cc
  LIBRARIES tctune_measure tctune_measure_common tctune_stand_in_support
  DEPENDS tctune-child)
