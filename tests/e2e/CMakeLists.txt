tctune_test(e2e_test
  SOURCES commands_test.cc debugging_test.cc deployment_test.cc library_test.cc
    original_caches_test.cc shell.cc subprocess.cc team_test.cc tuning_test.cc
  LIBRARIES tctune_client OpenSSL::Crypto
  DEPENDS tctune tctune-replay tctune_launch_bundle tctune_stand_in
  PRECOMPILE <gmock/gmock.h> <filesystem> <google/protobuf/message.h>)
