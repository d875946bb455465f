#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "codegen/lang/program.h"

// What a program should compute, worked out on the CPU by Halide (target tctune_reference). The
// test inputs and the comparison are in inputs.h and compare.h (target tctune_check, no Halide).
//
// To check a kernel: make one Reference, and for each Pass fill the inputs with InputGenerator,
// call expect, and compare what the kernel wrote.
namespace tctune::reference {

// The caller's memory for one tensor: dense, row-major and aligned to 8 bytes.
struct TensorMemory {
  std::span<std::byte> values;      // value_bytes(tensor) long; only read for an input
  std::span<std::byte> tolerances;  // tolerance_bytes(tensor) long; only compare.h can read them
};

struct Options {
  // A statement of fewer iterations runs as plain loops, which compile faster.
  int64_t least_scheduled_work = int64_t{1} << 22;
};

// Computes the outputs. `tensors` holds the inputs and then the outputs, as in Program::tensors.
// Throws InputError for a tensor that Halide cannot address.
void evaluate(const lang::Program& program, std::span<const std::span<std::byte>> tensors,
              const Options& options = {});

// A program compiled together with its error bounds. One thread may use it at a time.
class Reference {
 public:
  // Keeps no reference to `program`. Throws as evaluate does.
  explicit Reference(const lang::Program& program, const Options& options = {});
  ~Reference();
  Reference(Reference&&) noexcept;
  Reference& operator=(Reference&&) noexcept;

  // `tensors` has one entry for each of Program::tensors. Reads the inputs, and writes the values
  // and tolerances of every output and temporary. The tolerances of long sums take the inputs'
  // signs to be unrelated to their positions, as those of InputGenerator are.
  void expect(std::span<const TensorMemory> tensors);

 private:
  struct Compiled;
  std::unique_ptr<Compiled> compiled_;
};

}  // namespace tctune::reference
