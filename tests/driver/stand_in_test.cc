// The stand-in is only worth testing against if it refuses what a driver refuses.

#include "tests/driver/stand_in.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include "codegen/runtime/context.h"
#include "codegen/runtime/driver.h"
#include "tests/driver/sample_bundle.h"

namespace tctune::testing {
namespace {

using runtime::Driver;
using ::testing::HasSubstr;

TEST(StandInStart, NeedsInitialisationAndThenACurrentContext) {
  const PrivateStandIn library;
  const auto allocate = library.exported<PFN_cuMemAlloc_v3020>("cuMemAlloc_v2");
  CUdeviceptr address = 0;
  EXPECT_EQ(allocate(&address, 4), CUDA_ERROR_NOT_INITIALIZED);
  const Driver driver = runtime::load_driver(library.library());
  CUcontext context = nullptr;
  ASSERT_EQ(driver.primary_context_retain(&context, 0), CUDA_SUCCESS);
  EXPECT_EQ(allocate(&address, 4), CUDA_ERROR_INVALID_CONTEXT);
  ASSERT_EQ(driver.context_push(context), CUDA_SUCCESS);
  EXPECT_EQ(allocate(&address, 4), CUDA_SUCCESS);
  std::thread([&] { EXPECT_EQ(allocate(&address, 4), CUDA_ERROR_INVALID_CONTEXT); }).join();
  ASSERT_EQ(driver.primary_context_release(0), CUDA_SUCCESS);
  EXPECT_EQ(allocate(&address, 4), CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

TEST(StandInStart, SymbolsHaveVersions) {
  const PrivateStandIn library(PrivateStandIn::Variables{{"TCTUNE_STAND_IN_VERSION", "12020"}});
  const auto look_up = library.exported<PFN_cuGetProcAddress_v12000>("cuGetProcAddress_v2");
  CUdriverProcAddressQueryResult status{};
  const auto find = [&](const char* name, int version) {
    void* function = &status;
    EXPECT_EQ(look_up(name, &function, version, 0, &status), CUDA_SUCCESS);
    return function;
  };
  EXPECT_EQ(find("cuMemAlloc", 12000), library.exported<void*>("cuMemAlloc_v2"));
  EXPECT_EQ(find("cuMemAlloc", 3010), library.exported<void*>("cuMemAlloc"));
  EXPECT_NE(find("cuMemAlloc", 3010), find("cuMemAlloc", 3020));
  EXPECT_EQ(find("cuGraphLaunch", 9000), nullptr);
  EXPECT_EQ(status, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
  EXPECT_EQ(find("cuFuncGetParamInfo", 12020), nullptr);
  EXPECT_EQ(status, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
  void* function = nullptr;
  EXPECT_EQ(look_up("cuInit", &function, 12030, 0, &status), CUDA_ERROR_INVALID_VALUE);
}

TEST(StandInStart, VisibleDevicesRenumberAndStopAtABadEntry) {
  const PrivateStandIn library(
      {{"TCTUNE_STAND_IN_GPU", "h100,t4,l4"}, {"CUDA_VISIBLE_DEVICES", "2,GPU-e1e1,7,0"}});
  const Driver driver = runtime::load_driver(library.library());
  int count = 0;
  ASSERT_EQ(driver.device_get_count(&count), CUDA_SUCCESS);
  EXPECT_EQ(count, 2);
  EXPECT_EQ(driver.compute_capability(0), 89);
  char name[64];
  ASSERT_EQ(driver.device_get_name(name, sizeof name, 1), CUDA_SUCCESS);
  EXPECT_STREQ(name, "Tesla T4 (emulated)");
  EXPECT_EQ(driver.device_get_name(name, sizeof name, 2), CUDA_ERROR_INVALID_DEVICE);
}

class StandIn : public ::testing::Test {
 protected:
  StandIn() { EXPECT_EQ(load(sample_ptx()), CUDA_SUCCESS); }

  CUresult load(const std::string& image) {
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void* values[] = {log_, reinterpret_cast<void*>(sizeof log_)};  // NOLINT(*-int-to-ptr)
    return driver_.module_load(&module_, image.c_str(), 2, options, values);
  }

  CUfunction function(const char* name) {
    CUfunction found = nullptr;
    EXPECT_EQ(driver_.module_get_function(&found, module_, name), CUDA_SUCCESS);
    return found;
  }

  CUstream stream(unsigned int flags) {
    CUstream created = nullptr;
    EXPECT_EQ(driver_.stream_create(&created, flags), CUDA_SUCCESS);
    return created;
  }

  CUevent event() {
    CUevent created = nullptr;
    EXPECT_EQ(driver_.event_create(&created, 0), CUDA_SUCCESS);
    return created;
  }

  CUresult poke(int64_t index, CUstream on = nullptr, unsigned int shared = 0) {
    void* values[] = {&address_, &index};
    return driver_.launch_kernel(function("poke"), 1, 1, 1, 1, 1, 1, shared, on, values, nullptr);
  }

  float first_element() {
    float value = 0;
    EXPECT_EQ(driver_.copy_to_host(&value, address_, sizeof value), CUDA_SUCCESS);
    return value;
  }

  PrivateStandIn library_;
  Driver driver_ = runtime::load_driver(library_.library());
  runtime::PrimaryContext context_{0, driver_};
  runtime::DeviceMemory memory_{1024, driver_};
  CUdeviceptr address_ = memory_.address();
  CUmodule module_ = nullptr;
  char log_[256] = {};
};

TEST_F(StandIn, RefusesCubinsAndSaysWhy) {
  EXPECT_EQ(load(sample_cubin("sm_90")), CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_STREQ(log_, "the cubin is for sm_90, but an emulated GPU runs only PTX");
  EXPECT_EQ(load(sample_cubin("sm_80")), CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_STREQ(log_, "the cubin is for sm_80, another architecture");
  EXPECT_EQ(load(read_file(library_.library())), CUDA_ERROR_INVALID_IMAGE);
}

TEST_F(StandIn, RefusesPtxThatIsBadOrTooNew) {
  EXPECT_EQ(load("hello"), CUDA_ERROR_INVALID_IMAGE);
  EXPECT_EQ(load(".version 8.0\n.target sm_75\n.entry ("), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(load(".version 8.0\n.target sm_120\n.address_size 64\n"), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(load(".version 19.0\n.target sm_75\n"), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
}

TEST_F(StandIn, HoldsLaunchesToTheirLimits) {
  int count = 0;
  int64_t shift = 0;
  void* values[] = {&address_, &address_, &count, &count, &shift};
  const auto launch = [&](const char* kernel, unsigned grid_y, unsigned block_x, unsigned block_z) {
    return driver_.launch_kernel(function(kernel), 1, grid_y, 1, block_x, 1, block_z, 0, nullptr,
                                 values, nullptr);
  };
  EXPECT_EQ(launch("affine", 1, 128, 1), CUDA_SUCCESS);
  EXPECT_EQ(launch("affine", 1, 129, 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch("affine", 0, 1, 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch("affine", 65536, 1, 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch("reverse", 1, 1, 65), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch("reverse", 1, 512, 3), CUDA_ERROR_INVALID_VALUE);
  values[4] = nullptr;
  EXPECT_EQ(launch("affine", 1, 128, 1), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(StandIn, PackedParametersMustHaveTheKernelsSize) {
  uint64_t packed[] = {address_, 0};
  size_t size = 8;
  // NOLINTNEXTLINE(*-int-to-ptr)
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, {}};
  const auto launch = [&] {
    return driver_.launch_kernel(function("poke"), 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra);
  };
  EXPECT_EQ(launch(), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  size = sizeof packed;
  EXPECT_EQ(launch(), CUDA_SUCCESS);
  EXPECT_EQ(first_element(), 0.25F);
}

TEST_F(StandIn, LargeSharedMemoryNeedsTheOptIn) {
  const auto opt_in = [&](const char* kernel, int bytes) {
    return driver_.function_set_attribute(function(kernel),
                                          CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
  };
  EXPECT_EQ(poke(0, nullptr, 48 * 1024), CUDA_SUCCESS);
  EXPECT_EQ(poke(0, nullptr, 48 * 1024 + 1), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(opt_in("block_sums", 227 * 1024), CUDA_ERROR_INVALID_VALUE);  // it has static too
  EXPECT_EQ(opt_in("poke", 227 * 1024), CUDA_SUCCESS);
  EXPECT_EQ(poke(0, nullptr, 227 * 1024), CUDA_SUCCESS);
}

TEST_F(StandIn, RefusesStaleHandlesAndBadRanges) {
  CUstream destroyed = stream(0);
  ASSERT_EQ(driver_.stream_destroy(destroyed), CUDA_SUCCESS);
  EXPECT_EQ(poke(0, destroyed), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(driver_.fill_async(address_ + 1, 0, 1024, nullptr), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(driver_.memory_free(address_ + 256), CUDA_ERROR_INVALID_VALUE);
  CUfunction unloaded = function("poke");
  ASSERT_EQ(driver_.module_unload(module_), CUDA_SUCCESS);
  int value = 0;
  EXPECT_EQ(driver_.function_get_attribute(&value, CU_FUNC_ATTRIBUTE_NUM_REGS, unloaded),
            CUDA_ERROR_INVALID_HANDLE);
  CUdeviceptr address = 0;
  EXPECT_EQ(library_.exported<PFN_cuMemAlloc_v3020>("cuMemAlloc")(&address, 4),
            CUDA_ERROR_INVALID_CONTEXT);
}

TEST_F(StandIn, WorkWaitsForASynchronisation) {
  CUstream apart = stream(CU_STREAM_NON_BLOCKING);
  ASSERT_EQ(poke(0, apart), CUDA_SUCCESS);
  EXPECT_NE(first_element(), 0.25F);
  ASSERT_EQ(driver_.stream_synchronize(apart), CUDA_SUCCESS);
  EXPECT_EQ(first_element(), 0.25F);
}

TEST_F(StandIn, AFaultComesLateAndSticks) {
  ASSERT_EQ(poke(256), CUDA_SUCCESS);
  EXPECT_EQ(driver_.context_synchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
  CUdeviceptr address = 0;
  EXPECT_EQ(driver_.memory_allocate(&address, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(StandIn, AForkedChildCannotUseIt) {
  const pid_t child = fork();
  if (child == 0) _exit(driver_.context_synchronize());
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), CUDA_ERROR_NOT_INITIALIZED);
}

TEST_F(StandIn, EventsHoldATimeOnlyOnceRecordedAndFinished) {
  CUevent start = event();
  CUevent end = event();
  float milliseconds = 0;
  EXPECT_EQ(driver_.event_elapsed_time(&milliseconds, start, end), CUDA_ERROR_INVALID_HANDLE);
  ASSERT_EQ(driver_.event_record(start, nullptr, 0), CUDA_SUCCESS);
  ASSERT_EQ(poke(0), CUDA_SUCCESS);
  ASSERT_EQ(driver_.event_record(end, nullptr, 0), CUDA_SUCCESS);
  EXPECT_EQ(driver_.event_elapsed_time(&milliseconds, start, end), CUDA_ERROR_NOT_READY);
  ASSERT_EQ(driver_.context_synchronize(), CUDA_SUCCESS);
  ASSERT_EQ(driver_.event_elapsed_time(&milliseconds, start, end), CUDA_SUCCESS);
  EXPECT_GT(milliseconds, 0.020F);  // the gap before a direct launch, and the kernel
}

TEST_F(StandIn, ACaptureIsSpoiltByWhatCannotBeReplayed) {
  CUstream captured = stream(0);
  CUdeviceptr address = 0;
  CUgraph graph = nullptr;
  const std::pair<std::function<CUresult()>, CUresult> calls[] = {
      {[&] { return driver_.memory_allocate(&address, 4); }, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
      {[&] { return driver_.stream_synchronize(captured); }, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
      {[&] { return poke(0); }, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT}};
  for (const auto& [call, error] : calls) {
    ASSERT_EQ(driver_.stream_begin_capture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    EXPECT_EQ(call(), error);
    EXPECT_EQ(driver_.stream_end_capture(captured, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }
}

TEST_F(StandIn, ARepeatedLaunchThatChangesMemoryRunsEachTime) {
  ASSERT_EQ(driver_.fill_async(address_, 0, 4, nullptr), CUDA_SUCCESS);
  int count = 1;
  float scale = 1;
  int64_t shift = 2;
  void* values[] = {&address_, &address_, &count, &scale, &shift};
  for (int round = 0; round < 3; ++round) {
    ASSERT_EQ(driver_.launch_kernel(function("affine"), 1, 1, 1, 1, 1, 1, 0, {}, values, nullptr),
              CUDA_SUCCESS);
  }
  EXPECT_EQ(first_element(), 6);
}

// This program reaches the stand-in by linking, where all the others look its functions up.
TEST(LaunchBundle, RunsABundleOnRawFiles) {
  const TemporaryDirectory folder;
  const std::vector<float> x = counting(4096);
  write_file(folder.path() / "x.bin", {reinterpret_cast<const char*>(x.data()), 4 * x.size()});
  const auto run = [&](const std::string& manifest) {
    write_sample_bundle(folder.path(), manifest);
    return std::system(
        fmt::format("cd '{}' && CUDA_VISIBLE_DEVICES=0 LD_LIBRARY_PATH='{}' '{}' . . out >log 2>&1",
                    folder.path().string(), stand_in_directory().string(),
                    (binary_directory() / "launch_bundle").string())
            .c_str());
  };
  const auto last_output = [&] {
    const std::string bytes = read_file(folder.path() / "out/y.bin");
    float value = 0;
    std::memcpy(&value, &bytes.at(bytes.size() - 4), 4);
    return value;
  };
  ASSERT_EQ(run(total_manifest()), 0) << read_file(folder.path() / "log");
  EXPECT_EQ(last_output(), 4095 * 2048);
  ASSERT_EQ(run(affine_manifest(4096)), 0);
  EXPECT_EQ(last_output(), 0.5 * 4095 + 3);
  EXPECT_NE(run(affine_manifest(10)), 0);
  EXPECT_THAT(read_file(folder.path() / "log"), HasSubstr("x.bin must have 40 bytes"));
}

}  // namespace
}  // namespace tctune::testing
