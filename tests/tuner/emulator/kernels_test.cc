// Whole kernels give the right values, with no false alarm.
#include <gmock/gmock.h>

#include <bit>
#include <cmath>

#include "tests/tuner/emulator/harness.h"

namespace tctune::emulator::testing {
namespace {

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
