#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

// What a manifest says about launching, as plain data.
namespace tctune::runtime {

inline constexpr int kBundleFormat = 1;

enum class Role { kInput, kOutput, kScratch };

// A dense, row-major buffer in device memory.
struct Tensor {
  std::string name;
  Role role = Role::kInput;
  std::string dtype;           // NumPy's name, or "bfloat16"
  std::vector<int64_t> shape;  // empty for a scalar
  int64_t alignment = 1;       // of its address, in bytes
};

// Stands for the address of the tensor at this position in Plan::tensors.
struct TensorIndex {
  size_t value = 0;
  bool operator==(const TensorIndex&) const = default;
};

using Argument = std::variant<TensorIndex, int32_t, int64_t, float>;

struct Launch {
  std::string kernel;
  std::array<int64_t, 3> grid = {1, 1, 1};
  std::array<int64_t, 3> block = {1, 1, 1};
  int64_t dynamic_shared_bytes = 0;
  std::vector<Argument> arguments;
};

struct Plan {
  std::string name;
  std::string arch;  // such as "sm_90"
  std::vector<Tensor> tensors;
  std::vector<Launch> launches;  // run in order, on one stream
};

// Reads and validates the text of manifest.json. Fields that launching does not need are ignored.
// Throws BundleError, naming the field at fault.
Plan parse_plan(std::string_view manifest_json);

// Throws BundleError unless some GPU could launch `plan`. The functions below need a valid plan.
void validate(const Plan& plan);

size_t byte_size(const Tensor& tensor);

// 90 for "sm_90" and for "sm_90a".
int compute_capability(const Plan& plan);

}  // namespace tctune::runtime
