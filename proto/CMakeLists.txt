# What every folder shares and that needs no Protobuf headers.
tctune_library(tctune_basics
  SOURCES digest.cc scalar_type.cc
  PUBLIC fmt::fmt
  PRIVATE OpenSSL::Crypto Eigen3::Eigen)

# Adds the C++ for the files in ARGN, named as in tctune/v1/ without their ending, to a target.
function(tctune_generate_messages target)
  list(TRANSFORM ARGN REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/tctune/v1/\\0.proto")
  protobuf_generate(TARGET ${target} LANGUAGE cpp PROTOS ${ARGN})
  # Generated code is large and never hot.
  target_compile_options(${target} PRIVATE -O1)
endfunction()

tctune_library(tctune_proto
  SOURCES json.cc phases.cc readable_json.cc
  PUBLIC tctune_basics protobuf::libprotobuf
  PRIVATE nlohmann_json::nlohmann_json)
tctune_generate_messages(tctune_proto archive bundle debugging job options phase problem result
  target timing)
target_include_directories(tctune_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)

# The service is apart from the messages that are stored, so that only its two ends need gRPC.
tctune_library(tctune_service_proto SOURCES grpc_lifetime.cc PUBLIC tctune_proto gRPC::grpc++)
tctune_generate_messages(tctune_service_proto gradient library service)
protobuf_generate(TARGET tctune_service_proto LANGUAGE grpc
  PROTOS ${CMAKE_CURRENT_SOURCE_DIR}/tctune/v1/library.proto
    ${CMAKE_CURRENT_SOURCE_DIR}/tctune/v1/service.proto
  GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
  PLUGIN protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)

tctune_library(tctune_admin_proto PUBLIC tctune_service_proto)
tctune_generate_messages(tctune_admin_proto admin)
protobuf_generate(TARGET tctune_admin_proto LANGUAGE grpc
  PROTOS ${CMAKE_CURRENT_SOURCE_DIR}/tctune/v1/admin.proto
  GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
  PLUGIN protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)

# gRPC serves the health check, but has no descriptor of it for reflection to give out.
# protobuf_generate cannot keep the path of a file from outside this folder.
set(health grpc/health/v1/health)
add_custom_command(OUTPUT ${health}.pb.h ${health}.pb.cc
  COMMAND protobuf::protoc --cpp_out=. -I ${TCTUNE_GRPC_PROTO_DIR} ${health}.proto
  DEPENDS protobuf::protoc ${TCTUNE_GRPC_PROTO_DIR}/${health}.proto
  VERBATIM)
tctune_library(tctune_health_proto
  SOURCES ${CMAKE_CURRENT_BINARY_DIR}/${health}.pb.cc
  PUBLIC tctune_proto)

# What an imported ONNX model is described by.
tctune_library(tctune_onnx_proto PUBLIC tctune_proto)
tctune_generate_messages(tctune_onnx_proto onnx_import)

# What passes between tctune and its child processes.
tctune_library(tctune_child_proto PUBLIC tctune_proto)
tctune_generate_messages(tctune_child_proto child)

# A server's workers: what it asks of them, and what it tells its clients about them.
tctune_library(tctune_fleet_proto PUBLIC tctune_service_proto)
tctune_generate_messages(tctune_fleet_proto fleet worker)
protobuf_generate(TARGET tctune_fleet_proto LANGUAGE grpc
  PROTOS ${CMAKE_CURRENT_SOURCE_DIR}/tctune/v1/fleet.proto
    ${CMAKE_CURRENT_SOURCE_DIR}/tctune/v1/worker.proto
  GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
  PLUGIN protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
