tctune_library(tctune_server
  SOURCES archive_checker.cc archive_file.cc bundles.cc cached_compiler.cc candidate.cc
    carry_over.cc contests.cc devices.cc examine.cc fetch.cc gradient.cc grpc_service.cc
    histories.cc inspect.cc
    job_plan.cc job_queue.cc job_request.cc locks.cc lookup.cc presenter.cc relatives.cc run.cc
    fair_share.cc job_admission.cc job_runner.cc job_search.cc job_views.cc owner_lock.cc
    running_job.cc seed_translation.cc seeds.cc server.cc service.cc sharing.cc staleness.cc
    transfer.cc tuning_job.cc verdicts.cc workshop.cc
    listings.cc paging.cc top.cc top_cache.cc
  PUBLIC tctune_service_proto tctune_db tctune_codegen tctune_compile tctune_measure
  PRIVATE tctune_debug tctune_lang tctune_measure_common tctune_search tctune_target
    SQLite::SQLite3 Threads::Threads ZLIB::ZLIB
  PRECOMPILE <filesystem> <fmt/format.h> <google/protobuf/generated_message_reflection.h>
    <google/protobuf/map_field_inl.h> <google/protobuf/message.h> <thread>)
# Its time goes to SQLite, the generator and the devices, so it is built for compile time.
target_compile_options(tctune_server PRIVATE -O1)
set_source_files_properties(workshop.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS TCTUNE_VERSION="${PROJECT_VERSION}")
add_subdirectory(operations)
add_subdirectory(access)
add_subdirectory(fleet)
add_subdirectory(admin)
add_subdirectory(stages)
add_subdirectory(dashboard)
