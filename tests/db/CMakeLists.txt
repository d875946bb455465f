tctune_test(db_test SOURCES database_test.cc library_test.cc store_test.cc LIBRARIES tctune_db)

# The files of released formats, through the built program.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
foreach(part Format1 Upkeep)
  add_test(NAME fixtures.${part} COMMAND Python3::Interpreter -m unittest formats_test.${part}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests/fixtures)
  set_tests_properties(fixtures.${part} PROPERTIES LABELS fixtures TIMEOUT 900
    ENVIRONMENT "PYTHONDONTWRITEBYTECODE=1;TCTUNE_BIN=$<TARGET_FILE:tctune>")
endforeach()
