# Every third-party package. deploy/setup.sh installs them.

find_package(Threads REQUIRED)
find_package(Protobuf REQUIRED) # Debian ships no CONFIG package for it
find_package(gRPC CONFIG REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(fmt CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)
find_package(Boost CONFIG REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(Halide 14 REQUIRED COMPONENTS Halide shared)
find_package(CUDAToolkit REQUIRED)

# NVRTC and the driver are loaded at run time, so the build needs only their headers.
add_library(tctune_cuda_headers INTERFACE)
target_include_directories(tctune_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
