tctune_test(debug_test
  SOURCES statements_test.cc
  LIBRARIES tctune_debug tctune_measure_common tctune_reference)
