// How fast the emulator runs, with every check on. Rates are per CPU-second.
#include <benchmark/benchmark.h>

#include <bit>

#include "tests/tuner/emulator/harness.h"

namespace tctune::emulator::testing {
namespace {

// Reports warp instructions a second, and `work` a second under its name.
void measure(benchmark::State& state, Call& call, const char* work_name, double work) {
  double instructions = 0;
  for ([[maybe_unused]] auto iteration : state) instructions += call.run().warp_instructions;
  state.counters["warp_instructions"] = {instructions, benchmark::Counter::kIsRate};
  state.counters[work_name] = {work, benchmark::Counter::kIsIterationInvariantRate};
}

void float_matmul(benchmark::State& state, const char* kernel, uint32_t side, Dim3 tile,
                  Dim3 block) {
  static const Module module(compile(read_fixture("kernels/matmul.cu")));
  const std::vector<float> a = random_floats(side * side, 1);
  std::vector<float> c(a.size());
  Call call(module, kernel, {side / tile.x, side / tile.y}, block);
  call.in("A", a).in("B", a).out("C", c).value(side);
  measure(state, call, "flops", 2.0 * side * side * side);
}

void half_matmul(benchmark::State& state) {
  constexpr uint32_t kSide = 1024;
  const std::string ptx = read_fixture("triton/float16.ptx");
  const Module module(ptx);
  std::vector<uint16_t> a;
  for (const float value : random_floats(kSide * kSide, 1, 1, 2)) {
    a.push_back(0x3c00 | (std::bit_cast<uint32_t>(value) >> 13 & 0x3ff));
  }
  std::vector<float> c(a.size());
  Call call(module, "matmul", {kSide / 64, kSide / 64}, {128},
            std::stoi(ptx.substr(ptx.find(':') + 1)));
  call.in("A", a).in("B", a).out("C", c).value(kSide).value(0).value(0);
  measure(state, call, "flops", 2.0 * kSide * kSide * kSide);
}

void stream(benchmark::State& state, const char* kernel, uint32_t elements_per_thread) {
  constexpr uint32_t kElements = 1 << 24;
  static const Module module(compile(read_fixture("kernels/stream.cu")));
  const std::vector<float> x = random_floats(kElements, 1);
  std::vector<float> y(x.size());
  Call call(module, kernel, {kElements / 256 / elements_per_thread}, {256});
  call.in("X", x).out("Y", y).value(kElements);
  measure(state, call, "bytes", 8.0 * kElements);
}

void load_module(benchmark::State& state) {
  const std::string ptx = compile(read_fixture("kernels/matmul.cu"));
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(Module(ptx));
}

constexpr auto kUnit = benchmark::kMillisecond;
BENCHMARK_CAPTURE(float_matmul, tiled, "tiled", 1024, Dim3{128, 128}, Dim3{256})->Unit(kUnit);
BENCHMARK_CAPTURE(float_matmul, staged, "staged", 256, Dim3{32, 32}, Dim3{32, 32})->Unit(kUnit);
BENCHMARK_CAPTURE(float_matmul, naive, "naive", 256, Dim3{32, 8}, Dim3{32, 8})->Unit(kUnit);
BENCHMARK(half_matmul)->Unit(kUnit);
BENCHMARK_CAPTURE(stream, scale, "scale", 1)->Unit(kUnit);
BENCHMARK_CAPTURE(stream, scale_by_four, "scale_by_four", 4)->Unit(kUnit);
BENCHMARK_CAPTURE(stream, exponential, "exponential", 1)->Unit(kUnit);
BENCHMARK(load_module)->Unit(kUnit);

}  // namespace
}  // namespace tctune::emulator::testing
