add_executable(obedient_child obedient_child.cc)
target_link_libraries(obedient_child PRIVATE tctune_process)
target_compile_options(obedient_child PRIVATE -O0)

tctune_test(process_test
  SOURCES process_test.cc
  LIBRARIES tctune_process
  DEPENDS obedient_child)
