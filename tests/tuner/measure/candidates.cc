#include "tests/tuner/measure/candidates.h"

#include <fmt/format.h>

#include "proto/json.h"

namespace tctune::measure {
namespace {

constexpr char kTiled[] = R"(
extern "C" __global__ void tiled(float* x, float* y) {
  __shared__ float staged[256];
  const int thread = threadIdx.y * 64 + threadIdx.x;
  const int row = blockIdx.y * 4 + threadIdx.y;
  const int column = blockIdx.x * 64 + threadIdx.x;
  const int mirrored_row = blockIdx.y * 4 + 3 - threadIdx.y;
  if (mirrored_row < ROWS && column < COLUMNS) staged[thread] = x[mirrored_row * COLUMNS + column];
#ifndef NO_BARRIER
  __syncthreads();
#endif
  if (row >= ROWS || column >= COLUMNS) return;
  const int at = row * COLUMNS + column;
  const bool last = at == ROWS * COLUMNS - 1;
  float value = 2 * staged[(3 - threadIdx.y) * 64 + threadIdx.x] + 1;
#if defined(SKIP_A_THREAD)
  if (thread == 5) return;
#elif defined(SKIP_A_ROW)
  if (threadIdx.y == 3) return;
#elif defined(SKIP_THE_FIRST)
  if (at == 0) return;
#elif defined(SKIP_THE_LAST)
  if (last) return;
#elif defined(SKIP_ONE_INSIDE)
  if (row == 9 && column == 200) return;
#elif defined(WRONG_AT_THE_EDGE)
  if (column == COLUMNS - 1) value += 0.01f;
#elif defined(OVERRUN)
  if (last) y[at + 1] = value;
#elif defined(WRITE_THE_INPUT)
  if (last) x[at] = value;
#elif defined(ENDLESS)
  while (at == 0 && *(volatile float*)x < 1e30f) {}
#elif defined(UNKNOWN_INSTRUCTION)
  asm volatile("pmevent 1;");
#endif
  y[at] = value;
})";

constexpr char kSplit[] = R"(
__device__ float combine(float a, float b) { return IS_SUM ? a + b : fminf(a, b); }
#define IDENTITY (IS_SUM ? 0 : __int_as_float(0x7f800000))
extern "C" __global__ void partial(const float* x, float* parts) {
  const int column = blockIdx.x * 32 + threadIdx.x;
  if (column >= COLUMNS) return;
  float total = IDENTITY;
  for (int row = blockIdx.z; row < ROWS; row += 8) {
#ifdef DROP_A_TERM
    if (row == ROWS - 1) continue;
#endif
    total = combine(total, x[row * COLUMNS + column]);
  }
#ifdef SKIP_A_PART
  if (blockIdx.z == 3) return;
#endif
  parts[blockIdx.z * COLUMNS + column] = total;
}
extern "C" __global__ void finish(float* parts, float* y) {
  const int column = blockIdx.x * 32 + threadIdx.x;
  if (column >= COLUMNS) return;
  float total = IDENTITY;
  for (int part = 0; part < 8; ++part) {
#ifdef DROP_A_PART
    if (part == 5) continue;
#endif
    total = combine(total, parts[part * COLUMNS + column]);
  }
  y[column] = total;
})";

constexpr char kStrided[] = R"(
#define X(i) x[i]
extern "C" __global__ void strided(const int* x, TYPE* y) {
  for (int i = blockIdx.x * 128 + threadIdx.x; i < ELEMENTS; i += gridDim.x * 128) {
#ifdef SKIP_A_THREAD
    if (threadIdx.x == 5) continue;
#endif
    y[i] = VALUE;
  }
})";

std::string define(const std::string& defect) {
  return defect.empty() ? "" : fmt::format("#define {}\n", defect);
}

int tiles(int extent, int tile) { return (extent + tile - 1) / tile; }

}  // namespace

v1::Bundle compile_by_hand(const std::string& source, const std::string& members) {
  static const std::unique_ptr<compile::Compiler> compiler = compile::make_compiler();
  v1::Bundle bundle;
  bundle.set_source(source);
  parse_json(fmt::format(R"({{"format": 1, "arch": "sm_90", {}}})", members), "the test's manifest",
             *bundle.mutable_manifest());
  compile::Compilation result = compiler->compile(bundle, v1::NUMERICS_STRICT, {});
  if (!result.ok()) throw std::logic_error(result.reason);
  return result.bundle;
}

v1::Problem problem_of(const std::string& source, const std::map<std::string, int64_t>& sizes) {
  v1::Problem problem;
  problem.set_source(source);
  problem.mutable_sizes()->insert(sizes.begin(), sizes.end());
  return problem;
}

EvaluationRequest tiled_candidate(int rows, int columns, const std::string& defect) {
  const std::string members = fmt::format(
      R"("tensors": [{{"name": "in0", "role": "input", "dtype": "float32", "shape": [{0}, {1}]}},
                     {{"name": "out0", "role": "output", "dtype": "float32", "shape": [{0}, {1}]}}],
         "launches": [{{"kernel": "tiled", "grid": [{2}, {3}], "block": [64, 4],
                        "args": [{{"tensor": "in0"}}, {{"tensor": "out0"}}]}}])",
      rows, columns, tiles(columns, 64), tiles(rows, 4));
  return {problem_of("def f(float(R, C) X) -> (Y) { Y(r, c) = 2 * X(r, c) + 1 }",
                     {{"R", rows}, {"C", columns}}),
          compile_by_hand(fmt::format("#define ROWS {}\n#define COLUMNS {}\n{}{}", rows, columns,
                                      define(defect), kTiled),
                          members),
          {{{"out0", 1}}}};
}

EvaluationRequest split_candidate(int rows, int columns, const std::string& operation,
                                  const std::string& defect) {
  const std::string members = fmt::format(
      R"("tensors": [{{"name": "in0", "role": "input", "dtype": "float32", "shape": [{0}, {1}]}},
                     {{"name": "out0", "role": "output", "dtype": "float32", "shape": [{1}]}},
                     {{"name": "parts", "role": "scratch", "dtype": "float32", "shape": [8, {1}]}}],
         "launches": [{{"kernel": "partial", "grid": [{2}, 1, 8], "block": [32],
                        "args": [{{"tensor": "in0"}}, {{"tensor": "parts"}}]}},
                      {{"kernel": "finish", "grid": [{2}], "block": [32],
                        "args": [{{"tensor": "parts"}}, {{"tensor": "out0"}}]}}])",
      rows, columns, tiles(columns, 32));
  return {
      problem_of(fmt::format("def f(float(R, C) X) -> (Y) {{ Y(c) {}=! X(r, c) }}", operation),
                 {{"R", rows}, {"C", columns}}),
      compile_by_hand(fmt::format("#define ROWS {}\n#define COLUMNS {}\n#define IS_SUM {}\n{}{}",
                                  rows, columns, operation == "+", define(defect), kSplit),
                      members),
      {{{"parts", 1, 8}}, {{"out0", 1}}}};
}

EvaluationRequest strided_candidate(int elements, const std::string& dtype,
                                    const std::string& c_type, const std::string& value,
                                    const std::string& defect) {
  const std::string members = fmt::format(
      R"("tensors": [{{"name": "in0", "role": "input", "dtype": "int32", "shape": [{0}]}},
                     {{"name": "out0", "role": "output", "dtype": "{1}", "shape": [{0}]}}],
         "launches": [{{"kernel": "strided", "grid": [{2}], "block": [128],
                        "args": [{{"tensor": "in0"}}, {{"tensor": "out0"}}]}}])",
      elements, dtype, tiles(elements, 350));
  return {
      problem_of(fmt::format("def f(int32(N) X) -> (Y) {{ Y(i) = {}({}) }}", dtype, value),
                 {{"N", elements}}),
      compile_by_hand(fmt::format("#define ELEMENTS {}\n#define TYPE {}\n#define VALUE {}\n{}{}",
                                  elements, c_type, value, define(defect), kStrided),
                      members),
      {{{"out0", 1}}}};
}

}  // namespace tctune::measure
