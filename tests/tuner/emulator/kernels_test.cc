// Whole kernels give the right values, with no false alarm.
#include <gmock/gmock.h>

#include <bit>
#include <cmath>

#include "tests/tuner/emulator/harness.h"

namespace tctune::emulator::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;

// Multiples of 1/8 up to 4, which every type holds and whose products sum exactly.
std::vector<float> exact_values(size_t count, unsigned seed) {
  std::vector<float> values = random_floats(count, seed, -32, 32);
  for (float& value : values) value = std::round(value) / 8;
  return values;
}

std::vector<float> product(const std::vector<float>& a, const std::vector<float>& b, int n,
                           bool transposed = false) {
  std::vector<float> c(n * n);
  const float* right = b.data();
  for (int i = 0; i < n * n; ++i) {
    const float* left = &a[i / n * n];
    float sum = 0;
    for (int k = 0; k < n; ++k) sum += left[k] * right[transposed ? i % n * n + k : k * n + i % n];
    c[i] = sum;
  }
  return c;
}

// For exact_values() only.
std::vector<uint16_t> to_halves(const std::vector<float>& values, bool brain) {
  std::vector<uint16_t> halves;
  for (const float value : values) {
    const uint32_t bits = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = value == 0 ? 0 : ((bits & 0x7fffffff) >> 13) - (112 << 10);
    halves.push_back(brain ? bits >> 16 : (bits >> 16 & 0x8000) | magnitude);
  }
  return halves;
}

TEST(Kernels, MatmulsAreRightOnAnyCpuAndAnyNumberOfThreads) {
  constexpr int kSide = 256;
  const std::vector<float> a = exact_values(kSide * kSide, 1);
  const std::vector<float> b = exact_values(kSide * kSide, 2);
  const std::vector<float> expected = product(a, b, kSide);
  const std::string ptx = compile(read_fixture("kernels/matmul.cu"));
  const auto check = [&](const char* kernel, Dim3 grid, Dim3 block, bool portable, int threads) {
    const Module module(ptx, {.portable = portable});
    std::vector<float> c(a.size());
    Statistics statistics = Call(module, kernel, grid, block)
                                .in("A", a)
                                .in("B", b)
                                .out("C", c)
                                .value(kSide)
                                .run({.threads = threads});
    EXPECT_TRUE(c == expected) << kernel;
    return statistics;
  };
  check("naive", {8, 32}, {32, 8}, false, 2);
  check("staged", {8, 8}, {32, 32}, false, 1);
  const Statistics one = check("tiled", {2, 2}, {256}, false, 1);
  const Statistics three = check("tiled", {2, 2}, {256}, true, 3);
  EXPECT_EQ(one.warp_instructions, three.warp_instructions);
  EXPECT_EQ(one.shared_wavefronts, three.shared_wavefronts);
  EXPECT_EQ(one.warp_cycles, three.warp_cycles);
  EXPECT_EQ(three.tensors.at("A").reads.distinct, kSide * kSide / 8);
  EXPECT_EQ(three.tensors.at("A").reads.per_block, 2 * kSide * kSide / 8);
  EXPECT_EQ(one.float32_operations, kSide * kSide * kSide / 32);
}

int collatz_steps(int n) { return n == 1 ? 0 : 1 + collatz_steps(n % 2 != 0 ? 3 * n + 1 : n / 2); }

TEST(Kernels, UnusualOnesRunWithoutAFalseAlarm) {
  const std::pair<const char*, int (*)(int)> cases[] = {
      {"collatz", [](int t) { return collatz_steps(t + 1); }},
      {"calls", [](int t) { return (t % 3 + t % 2 * t) % 5 * 10 - t % 2 + 1000 * (127 - t); }},
      {"early_return", [](int t) { return t < 40 ? 39 - t + (t < 32 ? 32 : 8) : 0; }},
      {"same_value", [](int t) { return 7 + 2 * 496 + t / 32 * 1024; }},
      {"warp_exchange", [](int t) { return t ^ 7; }},
      {"widened_load", [](int t) { return 3 * (128 - t); }},
      {"named_barriers", [](int t) { return t < 64 ? t + 64 : 0; }},
      {"locked_counter", [](int) { return 16 * 28 + 64; }},
      {"halves", [](int t) { return 5 * t + 4 + std::max(2 * t, 9); }},
      {"module_variables", [](int t) { return (5 + t % 3) * 4 / 3; }},
  };
  const Module module(
      compile(read_fixture("kernels/control.cu"), {"--device-int128", "-lineinfo"}));
  for (const auto& [kernel, expected] : cases) {
    std::vector<int> out(128, -1);
    EXPECT_NO_THROW(
        Call(module, kernel, {1}, {128}).out("out", out).run({.instruction_budget = 10'000'000}))
        << kernel;
    for (int t = 0; t < 128; ++t) ASSERT_EQ(out[t], expected(t)) << kernel << ", thread " << t;
  }
}

TEST(Kernels, DescribeThemselves) {
  const Module module(compile(R"(
      struct Big { double values[3]; };
      __constant__ int scale = 3;
      KERNEL __launch_bounds__(96) k(char tag, Big big, double* out) {
        __shared__ double tile[5];
        tile[threadIdx.x] = big.values[threadIdx.x] * scale + tag;
        __syncthreads();
        *out = tile[2];
      })"));
  ASSERT_EQ(module.kernels().size(), 1);
  const KernelInfo& kernel = *module.find_kernel("k");
  EXPECT_THAT(kernel.parameters, ElementsAre(FieldsAre(0, 1), FieldsAre(8, 24), FieldsAre(32, 8)));
  EXPECT_EQ(kernel.static_shared_bytes, 40);
  EXPECT_EQ(kernel.max_threads, 96);
  EXPECT_EQ(module.compute_capability(), 90);
  ASSERT_EQ(module.globals().size(), 1);
  module.globals()[0].bytes[0] = std::byte{10};

  double out = 0;
  AddressSpace memory;
  const struct {
    int64_t tag;
    double values[3];
    uint64_t out;
  } parameters = {1,
                  {2, 3, 4},
                  memory.map("out", std::as_writable_bytes(std::span(&out, 1)), Access::kWritable)};
  const auto bytes = std::as_bytes(std::span(&parameters, 1));
  run(module, memory, {"k", {1}, {3}, 0, {bytes.begin(), bytes.end()}});
  EXPECT_EQ(out, 41);
}

struct TritonCase {
  const char* name;
  uint32_t tile;
  std::vector<const char*> instructions;
};

class TritonMatmul : public ::testing::TestWithParam<TritonCase> {};

TEST_P(TritonMatmul, AgreesOnTheFragmentLayouts) {
  constexpr int kSide = 128;
  const std::string name = GetParam().name;
  const std::string ptx = read_fixture("triton/" + name + ".ptx");
  for (const char* instruction : GetParam().instructions)
    ASSERT_THAT(ptx, ::testing::HasSubstr(instruction));
  const uint32_t shared_bytes = std::stoi(ptx.substr(ptx.find(':') + 1));
  const bool brain = name == "bfloat16";
  const std::vector<float> a = exact_values(kSide * kSide, 3);
  const std::vector<float> b = exact_values(kSide * kSide, 4);
  const std::vector<uint16_t> a_halves = to_halves(a, brain);
  const std::vector<uint16_t> b_halves = to_halves(b, brain);
  const std::vector<float> expected = product(a, b, kSide, brain);
  for (const bool portable : {false, true}) {
    const Module module(ptx, {.portable = portable});
    const uint32_t tiles = kSide / GetParam().tile;
    Call call(module, "matmul", {tiles, tiles}, {128}, shared_bytes);
    name == "tf32" ? call.in("A", a).in("B", b) : call.in("A", a_halves).in("B", b_halves);
    std::vector<float> c(a.size());
    const Statistics statistics = call.out("C", c).value(kSide).value(0).value(0).run();
    EXPECT_TRUE(c == expected);
    EXPECT_EQ(statistics.tensor_multiply_adds, kSide * kSide * kSide * (name == "tf32" ? 2 : 1));
    // Triton swizzles its tiles so that no access conflicts.
    EXPECT_EQ(statistics.shared_wavefronts, statistics.ideal_shared_wavefronts);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Kernels, TritonMatmul,
    ::testing::Values(
        TritonCase{"float16", 64, {"m16n8k16.row.col.f32.f16", "x4.trans", "cp.async.cg"}},
        TritonCase{"bfloat16", 32, {"m16n8k16.row.col.f32.bf16", "ldmatrix"}},
        TritonCase{"tf32", 32, {"m16n8k8.row.col.f32.tf32", "cp.async.wait_group"}}),
    [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace tctune::emulator::testing
