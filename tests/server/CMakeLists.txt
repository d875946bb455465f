tctune_test(server_test
  SOURCES grpc_test.cc jobs_test.cc results_test.cc scripted_machine.cc
  LIBRARIES tctune_server tctune_lang tctune_target
  DEPENDS tctune-child
  PRECOMPILE <gmock/gmock.h> <google/protobuf/map_field_inl.h> <google/protobuf/message.h>)
