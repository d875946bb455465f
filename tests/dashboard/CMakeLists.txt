# The dashboard in Chromium, against real servers. Each shows as skipped if there is no browser.
tctune_sanitizer_flags(flags)  # for a program that links with the runtime
list(JOIN flags " " flags)
foreach(part journey library access)
  add_test(NAME dashboard.${part} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${part})
  set_tests_properties(dashboard.${part} PROPERTIES
    ENVIRONMENT "TCTUNE_BUILD=${PROJECT_BINARY_DIR};CXX=${CMAKE_CXX_COMPILER};CXXFLAGS=${flags}"
    LABELS dashboard SKIP_RETURN_CODE 77 TIMEOUT 1800
    COST 30)  # so that they start first
endforeach()
