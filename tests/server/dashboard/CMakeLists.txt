# The JSON API, the page's routes and the two commands that serve them, through the built program.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
foreach(part api_test.Programs api_test.Results api_test.Manual guards_test serving_test)
  add_test(NAME http.${part} COMMAND Python3::Interpreter -m unittest ${part}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endforeach()
add_test(NAME http.usual_port_test
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/usual_port_test.py)
get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES LABELS http TIMEOUT 900 SKIP_RETURN_CODE 77
  ENVIRONMENT "PYTHONDONTWRITEBYTECODE=1;TCTUNE_BIN=$<TARGET_FILE:tctune>")
