tctune_library(tctune_db
  SOURCES backup.cc catalog.cc check.cc compile_cache.cc connection.cc database.cc export.cc
    job_requests.cc jobs.cc library.cc locks.cc merge.cc prune.cc rankings.cc roofline.cc schema.cc
    seeds.cc stages.cc structures.cc trials.cc
  PUBLIC tctune_proto
  PRIVATE SQLite::SQLite3 Threads::Threads
  PRECOMPILE <fmt/format.h> <google/protobuf/generated_message_reflection.h>
    <google/protobuf/map_field_inl.h> <google/protobuf/message.h>)
