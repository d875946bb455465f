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
  SOURCES json.cc
  PUBLIC tctune_basics protobuf::libprotobuf)
tctune_generate_messages(tctune_proto bundle options problem target timing)
target_include_directories(tctune_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
