find_path(TCTUNE_ONNX_TEST_DATA node/test_abs/model.onnx
  PATH_SUFFIXES share/libonnx-testdata/data REQUIRED
  DOC "The folder of ONNX's test suites, from the package libonnx-testdata")

tctune_test(onnx_test SOURCES suites_test.cc LIBRARIES tctune_onnx tctune_lang tctune_reference)
target_compile_definitions(onnx_test PRIVATE TCTUNE_ONNX_TEST_DATA="${TCTUNE_ONNX_TEST_DATA}")

add_test(NAME onnx.command COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh)
set_tests_properties(onnx.command PROPERTIES
  ENVIRONMENT "TCTUNE_BUILD=${PROJECT_BINARY_DIR}"
  LABELS python SKIP_RETURN_CODE 77 TIMEOUT 1800)
