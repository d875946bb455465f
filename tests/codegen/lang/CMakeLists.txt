tctune_test(lang_test
  SOURCES identity_test.cc ranges_test.cc scalars_test.cc statements_test.cc structure_test.cc
    text_test.cc
  LIBRARIES tctune_lang tctune_proto tctune_test_programs
  PRECOMPILE <gmock/gmock.h> <fmt/format.h>)

tctune_test(gradient_test
  SOURCES gradient_test.cc ${PROJECT_SOURCE_DIR}/tests/tuner/reference/interpreter.cc
  LIBRARIES tctune_lang tctune_reference tctune_test_programs)
set_source_files_properties(${PROJECT_SOURCE_DIR}/tests/tuner/reference/interpreter.cc
  PROPERTIES COMPILE_OPTIONS -O1)
