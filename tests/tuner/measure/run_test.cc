#include <gmock/gmock.h>

#include <cstring>
#include <functional>

#include "proto/error.h"
#include "tests/tuner/measure/candidates.h"
#include "tuner/measure/ptx_signature.h"

namespace tctune::measure {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

std::unique_ptr<Device> emulator() { return open_device(v1::DEVICE_KIND_EMULATOR, ""); }

v1::TensorData floats(const std::string& name, const std::vector<float>& values) {
  v1::TensorData tensor;
  tensor.set_name(name);
  tensor.set_dtype("float32");
  tensor.add_shape(static_cast<int>(values.size()));
  tensor.set_data(values.data(), values.size() * sizeof(float));
  return tensor;
}

std::vector<float> values_of(const v1::TensorData& tensor) {
  std::vector<float> values(tensor.data().size() / sizeof(float));
  std::memcpy(values.data(), tensor.data().data(), tensor.data().size());
  return values;
}

// Two launches through scratch, with every kind of constant: Y = (X / 2 + 3) / 2 + 3.
v1::Bundle affine_bundle() {
  return compile_by_hand(R"(
    extern "C" __global__ void __launch_bounds__(64)
    affine(const float* x, float* y, int count, float scale, long long shift) {
      if (threadIdx.x < count) y[threadIdx.x] = x[threadIdx.x] * scale - shift;
    })",
                         R"(
    "tensors": [{"name": "Y", "role": "output", "dtype": "float32", "shape": [3]},
                {"name": "T", "role": "scratch", "dtype": "float32", "shape": [3]},
                {"name": "X", "role": "input", "dtype": "float32", "shape": [3]}],
    "launches": [
      {"kernel": "affine", "grid": [1], "block": [32], "args": [
        {"tensor": "X"}, {"tensor": "T"}, {"int32": 3}, {"float32": 0.5}, {"int64": -3}]},
      {"kernel": "affine", "grid": [1], "block": [32], "args": [
        {"tensor": "T"}, {"tensor": "Y"}, {"int32": 3}, {"float32": 0.5}, {"int64": -3}]}])");
}

TEST(Run, ComputesABundleWrittenByHand) {
  v1::Bundle bundle = affine_bundle();
  bundle.clear_source();
  bundle.clear_cubin();
  bundle.mutable_manifest()->clear_resources();
  const std::vector<v1::TensorData> outputs =
      emulator()->run(bundle, {floats("X", {2, 6, -10})}, {});
  ASSERT_EQ(outputs.size(), 1);
  EXPECT_EQ(outputs[0].name(), "Y");
  EXPECT_EQ(outputs[0].dtype(), "float32");
  EXPECT_THAT(outputs[0].shape(), ElementsAre(3));
  EXPECT_THAT(values_of(outputs[0]), ElementsAre(5, 6, 2));
}

TEST(Run, RefusesAManifestThatDoesNotFit) {
  using Manifest = v1::Manifest;
  const auto tensor = [](Manifest& manifest) { return manifest.mutable_tensors(1); };
  const auto launch = [](Manifest& manifest) { return manifest.mutable_launches(1); };
  const std::pair<std::string, std::function<void(Manifest&)>> cases[] = {
      {"format is 2", [](Manifest& m) { m.set_format(2); }},
      {"no launches", [](Manifest& m) { m.clear_launches(); }},
      {"named 'Y'", [&](Manifest& m) { tensor(m)->set_name("Y"); }},
      {"role is 'temporary'", [&](Manifest& m) { tensor(m)->set_role("temporary"); }},
      {"'float' is not", [&](Manifest& m) { tensor(m)->set_dtype("float"); }},
      {"below 1", [&](Manifest& m) { tensor(m)->add_shape(0); }},
      {"too large", [&](Manifest& m) { tensor(m)->mutable_shape()->Resize(4, 1 << 30); }},
      {"host memory", [&](Manifest& m) { tensor(m)->mutable_shape()->Resize(3, 1 << 22); }},
      {"alignment is 24", [&](Manifest& m) { tensor(m)->set_alignment(24); }},
      {"it has [affine]", [&](Manifest& m) { launch(m)->set_kernel("other"); }},
      {"grid is []", [&](Manifest& m) { launch(m)->clear_grid(); }},
      {"grid [1, 65536]", [&](Manifest& m) { launch(m)->add_grid(65536); }},
      {"2048 threads", [&](Manifest& m) { launch(m)->add_block(64); }},
      {"bounds allow 64", [&](Manifest& m) { launch(m)->add_block(4); }},
      {"negative", [&](Manifest& m) { launch(m)->set_dynamic_shared_bytes(-1); }},
      {"shared memory", [&](Manifest& m) { launch(m)->set_dynamic_shared_bytes(1 << 18); }},
      {"passes 6 arguments", [&](Manifest& m) { launch(m)->add_args(); }},
      {"none of", [&](Manifest& m) { launch(m)->mutable_args(0)->Clear(); }},
      {"no tensor 'Z'", [&](Manifest& m) { launch(m)->mutable_args(0)->set_tensor("Z"); }},
      {"argument 3 of launch 2", [&](Manifest& m) { launch(m)->mutable_args(2)->set_int64(3); }},
      {"floating-point", [&](Manifest& m) { launch(m)->mutable_args(3)->set_int32(1); }},
  };
  const auto device = emulator();
  const v1::Bundle right = affine_bundle();
  for (const auto& [reason, spoil] : cases) {
    v1::Bundle bundle = right;
    spoil(*bundle.mutable_manifest());
    EXPECT_THAT(
        [&] {
          device->run(bundle, {floats("X", {1, 2, 3})}, {});
        },
        ThrowsMessage<InputError>(HasSubstr(reason)));
    EXPECT_THAT([&] { device->profile(bundle, {}); }, ThrowsMessage<InputError>(HasSubstr(reason)));
  }
}

TEST(Run, RefusesInputsThatDoNotFit) {
  const v1::TensorData right = floats("X", {1, 2, 3});
  v1::TensorData integers = right;
  integers.set_dtype("int32");
  v1::TensorData truncated = right;
  truncated.mutable_data()->pop_back();
  const std::pair<std::string, std::vector<v1::TensorData>> cases[] = {
      {"'X' is missing", {}},
      {"more than once", {right, right}},
      {"no input 'Y'", {right, floats("Y", {1, 2, 3})}},
      {"must be float32", {integers}},
      {"shape [3]", {floats("X", {1, 2})}},
      {"12 bytes", {truncated}},
  };
  const auto device = emulator();
  const v1::Bundle bundle = affine_bundle();
  const v1::Problem problem = problem_of("def f(float(N) X) -> (Y) { Y(i) = X(i) }", {{"N", 3}});
  for (const auto& entry : cases) {
    const auto refused = ThrowsMessage<InputError>(HasSubstr(entry.first));
    EXPECT_THAT([&] { device->run(bundle, entry.second, {}); }, refused);
    EXPECT_THAT([&] { run_on_cpu(problem, entry.second, {}); }, refused);
  }
}

TEST(Run, SaysWhatAFaultingKernelDid) {
  v1::Bundle bundle = affine_bundle();
  bundle.mutable_manifest()->mutable_launches(0)->mutable_args(2)->set_int32(4);
  EXPECT_THAT(
      [&] {
        emulator()->run(bundle, {floats("X", {1, 2, 3})}, {});
      },
      ThrowsMessage<std::runtime_error>(AllOf(HasSubstr("affine"), HasSubstr("X"))));
}

TEST(Run, ComputesOnTheCpu) {
  const std::vector<v1::TensorData> outputs = run_on_cpu(
      problem_of("def f(float(N) A, float(N) B) -> (Dot, P) { P(i) = A(i) * B(i)\n Dot +=! P(i) }",
                 {{"N", 3}}),
      {floats("B", {4, 5, 6}), floats("A", {1, 2, 3})}, {});
  ASSERT_EQ(outputs.size(), 2);
  EXPECT_EQ(outputs[0].name(), "Dot");
  EXPECT_THAT(values_of(outputs[0]), ElementsAre(32));
  EXPECT_THAT(values_of(outputs[1]), ElementsAre(4, 10, 18));
}

TEST(Profile, CountsTheWholeGridFromASample) {
  const v1::Profile profile = emulator()->profile(compile_by_hand(R"(
    extern "C" __global__ void count(int* y) {
      y[(blockIdx.y * 65536LL + blockIdx.x) % 1024 * 256 + threadIdx.x] = threadIdx.x;
    })",
                                                                  R"(
    "tensors": [{"name": "Y", "role": "output", "dtype": "int32", "shape": [1024, 256]}],
    "launches": [{"kernel": "count", "grid": [65536, 4096], "block": [256],
                  "args": [{"tensor": "Y"}]}])"),
                                                  {});
  ASSERT_EQ(profile.launches_size(), 1);
  EXPECT_EQ(profile.launches(0).counters().tensor_sectors().at("Y"), int64_t{65536} * 4096 * 32);
  EXPECT_GT(profile.launches(0).registers(), 0);
  EXPECT_EQ(profile.timing().kind(), v1::TIMING_KIND_ESTIMATED);
  EXPECT_EQ(profile.timing().median_us(), profile.launches(0).time_us());
}

TEST(Profile, GivesIndicesThatAreSafeAndVaried) {
  v1::Bundle bundle = compile_by_hand(R"(
    extern "C" __global__ void gather(const float* table, const int* ids, float* y) {
      const int i = blockIdx.x * 32 + threadIdx.x;
      y[i] = table[ids[i]];
    })",
                                      R"(
    "tensors": [{"name": "Table", "role": "input", "dtype": "float32", "shape": [100000]},
                {"name": "Ids", "role": "input", "dtype": "int32", "shape": [64]},
                {"name": "Y", "role": "output", "dtype": "float32", "shape": [64]}],
    "launches": [{"kernel": "gather", "grid": [2], "block": [32],
                  "args": [{"tensor": "Table"}, {"tensor": "Ids"}, {"tensor": "Y"}]}])");
  const auto device = emulator();
  const auto sectors = [&] {
    return device->profile(bundle, {}).launches(0).counters().tensor_sectors().at("Table");
  };
  EXPECT_GT(sectors(), 8);
  // The program tells which dimension is indexed, so nearly every lane gets a sector of its own.
  *bundle.mutable_manifest()->mutable_problem() = problem_of(
      "def f(float(E) T, int32(N) I) -> (Y) { Y(i) = T(I(i)) }", {{"E", 100000}, {"N", 64}});
  EXPECT_GT(sectors(), 48);
}

TEST(PtxSignature, ReadsHeadingsAndNothingElse) {
  const std::map<std::string, KernelSignature> kernels = read_signatures(R"(
    .file 1 "a .entry in_a_string"
    // .entry in_a_comment
    .func helper(.param .b32 x) { ret; }
    .visible .entry first(.param .u64 .ptr .global .align 16 a, /* .f64, */ .param.f32 b,
                          .param .align 8 .b8 c[24])
    .reqntid 128, 2
    { wgmma.fence.sync.aligned; }
    .entry second() .maxntid 16, 4, 1 {})");
  ASSERT_EQ(kernels.size(), 2);
  using ::testing::FieldsAre;
  EXPECT_THAT(kernels.at("first").parameters,
              ElementsAre(FieldsAre(8, 'u'), FieldsAre(4, 'f'), FieldsAre(24, 'b')));
  EXPECT_THAT(kernels.at("first").required_block, ElementsAre(128, 2, 1));
  EXPECT_TRUE(kernels.at("second").parameters.empty());
  EXPECT_EQ(kernels.at("second").most_threads, 64);
}

}  // namespace
}  // namespace tctune::measure
