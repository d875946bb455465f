tctune_library(tctune_client
  SOURCES address.cc bundle_folder.cc client.cc files.cc json_text.cc npy.cc npy_header.cc
    output_folder.cc
  PUBLIC tctune_service_proto
  PRIVATE tctune_lang absl::cleanup absl::strings nlohmann_json::nlohmann_json
  PRECOMPILE <fmt/format.h> <filesystem> <google/protobuf/message.h>)
