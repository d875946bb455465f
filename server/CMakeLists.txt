tctune_library(tctune_server
  SOURCES address.cc bundles.cc devices.cc grpc_service.cc histories.cc job_queue.cc job_request.cc
    lookup.cc presenter.cc run.cc server.cc service.cc tuning_job.cc workshop.cc
  PUBLIC tctune_service_proto tctune_db tctune_codegen tctune_compile tctune_measure
  PRIVATE tctune_lang tctune_search tctune_target tctune_health_proto gRPC::grpc++_reflection
    Threads::Threads
  PRECOMPILE <filesystem> <fmt/format.h> <google/protobuf/generated_message_reflection.h>
    <google/protobuf/map_field_inl.h> <google/protobuf/message.h> <thread>)
set_source_files_properties(workshop.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS TCTUNE_VERSION="${PROJECT_VERSION}")
