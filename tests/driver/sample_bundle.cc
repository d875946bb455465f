#include "tests/driver/sample_bundle.h"

#include <fmt/core.h>

#include <numeric>

#include "tests/driver/stand_in.h"

namespace tctune::testing {
namespace {

std::string tensor(const char* name, const char* role, const std::string& shape) {
  return fmt::format(
      R"({{"name": "{}", "role": "{}", "dtype": "float32", "shape": [{}], "alignment": 16}})", name,
      role, shape);
}

std::string vectors(int count) {
  return tensor("x", "input", std::to_string(count)) + ", " +
         tensor("y", "output", std::to_string(count));
}

std::string launch(const char* kernel, int grid, int block, int shared, const std::string& args) {
  return fmt::format(R"({{"kernel": "{}", "grid": [{}, 1, 1], "block": [{}, 1, 1], )"
                     R"("dynamic_shared_bytes": {}, "args": [{}]}})",
                     kernel, grid, block, shared, args);
}

std::string manifest(const std::string& tensors, const std::string& launches) {
  return fmt::format(
      R"({{"format": 1, "name": "sample", "arch": "sm_75", "tensors": [{}], "launches": [{}]}})",
      tensors, launches);
}

std::string vector_arguments(int count) {
  return fmt::format(R"({{"tensor": "x"}}, {{"tensor": "y"}}, {{"int32": {}}})", count);
}

std::string affine_launch(int count) {
  return launch("affine", (count + 127) / 128, 128, 0,
                vector_arguments(count) + R"(, {"float32": 0.5}, {"int64": "3"})");
}

}  // namespace

std::string sample_ptx() { return read_file(stand_in_directory() / "samples.ptx"); }

std::string sample_cubin(const std::string& arch) {
  return read_file(stand_in_directory() / fmt::format("samples.{}.cubin", arch));
}

std::string affine_manifest(int count) { return manifest(vectors(count), affine_launch(count)); }

std::string poking_manifest(const std::string& tensor, int64_t index) {
  const std::string args = fmt::format(R"({{"tensor": "{}"}}, {{"int64": {}}})", tensor, index);
  return manifest(vectors(1000), affine_launch(1000) + ", " + launch("poke", 1, 1, 0, args));
}

std::string total_manifest() {
  return manifest(fmt::format("{}, {}, {}", tensor("x", "input", "64, 64"),
                              tensor("y", "output", ""), tensor("partial", "scratch", "64")),
                  launch("block_sums", 64, 64, 0, R"({"tensor": "x"}, {"tensor": "partial"})") +
                      ", " +
                      launch("block_sums", 1, 64, 0, R"({"tensor": "partial"}, {"tensor": "y"})"));
}

std::string reverse_manifest(int count) {
  return manifest(vectors(count), launch("reverse", 1, 256, 4 * count, vector_arguments(count)));
}

void write_sample_bundle(const std::filesystem::path& folder, const std::string& manifest) {
  write_file(folder / "manifest.json", manifest);
  write_file(folder / "kernel.ptx", sample_ptx());
  write_file(folder / "kernel.cubin", sample_cubin());
}

std::vector<float> counting(size_t count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

}  // namespace tctune::testing
