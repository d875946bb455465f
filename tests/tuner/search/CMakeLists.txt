tctune_test(strategy_test SOURCES strategy_test.cc LIBRARIES tctune_strategy)
tctune_test(tuning_loop_test
  SOURCES tuning_loop_test.cc
  LIBRARIES tctune_search tctune_codegen tctune_lang tctune_target)
tctune_test(replay_test SOURCES replay_test.cc LIBRARIES ZLIB::ZLIB DEPENDS tctune-replay)
