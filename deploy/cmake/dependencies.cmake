# Every third-party package. deploy/setup.sh installs them.

find_package(Threads REQUIRED)
find_package(Protobuf REQUIRED) # Debian ships no CONFIG package for it
find_package(gRPC CONFIG REQUIRED)
find_path(TCTUNE_GRPC_PROTO_DIR grpc/health/v1/health.proto PATH_SUFFIXES share/grpc-proto REQUIRED
  DOC "The folder of gRPC's own .proto files, from the package grpc-proto")
find_package(absl CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(fmt CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)
find_package(Boost CONFIG REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Halide 14 REQUIRED COMPONENTS Halide shared)

if(NOT CUDAToolkit_ROOT)
  include(${CMAKE_CURRENT_LIST_DIR}/cuda_root.cmake)
  if(NOT tctune_cuda_root)
    message(FATAL_ERROR "There is no CUDA Toolkit 12 or 13. Run deploy/setup.sh to get one.")
  endif()
  set(CUDAToolkit_ROOT ${tctune_cuda_root} CACHE PATH "The CUDA Toolkit")
endif()
find_package(CUDAToolkit 12 REQUIRED)

# NVRTC and the driver are loaded at run time, so the build needs only their headers.
add_library(tctune_cuda_headers INTERFACE)
target_include_directories(tctune_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
