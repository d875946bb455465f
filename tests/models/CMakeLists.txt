# One run of pytest, since loading PyTorch and its exporter takes longer than most tests.
add_test(NAME models COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh)
set_tests_properties(models PROPERTIES
  ENVIRONMENT "TCTUNE_BUILD=${PROJECT_BINARY_DIR}"
  LABELS python SKIP_RETURN_CODE 77 TIMEOUT 1800
  COST 100)  # so that it starts first
