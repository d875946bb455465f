# Tuning stage by stage. It shares the scripted machine.
target_sources(server_test PRIVATE cutting_test.cc staged_jobs_test.cc)
target_link_libraries(server_test PRIVATE tctune_test_programs)
