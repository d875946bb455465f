tctune_test(reference_test
  SOURCES harness.cc values_test.cc
  LIBRARIES tctune_lang tctune_reference)
