# The JSON API, the page's routes and the two commands that serve them, through the built program.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
foreach(part api_test.Programs api_test.Results api_test.Manual guards_test serving_test)
  add_test(NAME http.${part} COMMAND Python3::Interpreter -m unittest ${part}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(http.${part} PROPERTIES LABELS http TIMEOUT 900
    ENVIRONMENT "PYTHONDONTWRITEBYTECODE=1;TCTUNE_BIN=$<TARGET_FILE:tctune>")
endforeach()
