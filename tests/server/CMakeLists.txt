tctune_test(server_test
  SOURCES contests_test.cc grpc_test.cc jobs_test.cc results_test.cc scripted_machine.cc
    queue_test.cc setbacks_test.cc sharing_test.cc staleness_test.cc transfer_test.cc
  LIBRARIES tctune_server tctune_lang tctune_target
  DEPENDS tctune-child
  PRECOMPILE <gmock/gmock.h> <google/protobuf/map_field_inl.h> <google/protobuf/message.h>)
add_subdirectory(operations)
add_subdirectory(access)
add_subdirectory(fleet)
add_subdirectory(admin)
add_subdirectory(stages)
add_subdirectory(dashboard)
