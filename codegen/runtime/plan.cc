#include "codegen/runtime/plan.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <limits>
#include <set>
#include <utility>

#include "codegen/runtime/error.h"
#include "codegen/runtime/text.h"

namespace tctune::runtime {
namespace {

// Far above any GPU's memory, and low enough that sums of sizes and addresses cannot overflow.
constexpr int64_t kMostTensorBytes = int64_t{1} << 46;
constexpr size_t kMostTensors = 4096;
// What cuMemAlloc guarantees.
constexpr int64_t kMostAlignment = 256;
constexpr std::array<int64_t, 3> kLargestGrid = {std::numeric_limits<int32_t>::max(), 65535, 65535};
constexpr std::array<int64_t, 3> kLargestBlock = {1024, 1024, 64};
constexpr int64_t kMostThreads = 1024;
// A kernel takes 4 KiB of parameters on every driver.
constexpr size_t kMostArguments = 512;

constexpr std::pair<std::string_view, int> kElementBytes[] = {
    {"bool", 1},     {"uint8", 1},   {"uint16", 2},  {"uint32", 4}, {"uint64", 8},
    {"int8", 1},     {"int16", 2},   {"int32", 4},   {"int64", 8},  {"float16", 2},
    {"bfloat16", 2}, {"float32", 4}, {"float64", 8},
};

// Zero for an unknown type.
int element_bytes(std::string_view dtype) {
  for (const auto& [name, bytes] : kElementBytes) {
    if (name == dtype) return bytes;
  }
  return 0;
}

template <typename... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw BundleError(text("manifest: ", parts...));
}

void validate_tensor(const Tensor& tensor) {
  const std::string subject = text("tensor '", tensor.name, "'");
  int64_t bytes = element_bytes(tensor.dtype);
  if (bytes == 0) refuse(subject, " has the unknown dtype '", tensor.dtype, "'");
  if (tensor.alignment < 1 || tensor.alignment > kMostAlignment ||
      !std::has_single_bit(static_cast<uint64_t>(tensor.alignment))) {
    refuse(subject, " has alignment ", tensor.alignment, ", which is not a power of two up to ",
           kMostAlignment);
  }
  for (const int64_t extent : tensor.shape) {
    if (extent < 1) refuse(subject, " has the empty or negative shape ", list_text(tensor.shape));
    if (extent > kMostTensorBytes / bytes) {
      refuse(subject, " is too large with shape ", list_text(tensor.shape));
    }
    bytes *= extent;
  }
}

void validate_extents(const std::string& subject, const std::array<int64_t, 3>& extents,
                      const std::array<int64_t, 3>& largest) {
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] < 1 || extents[axis] > largest[axis]) {
      refuse(subject, " ", list_text(extents), ", but ", "xyz"[axis], " must be from 1 to ",
             largest[axis]);
    }
  }
}

void validate_launch(const Launch& launch, size_t position, size_t tensor_count) {
  const std::string subject = text("launch ", position, " ('", launch.kernel, "')");
  if (launch.kernel.empty()) refuse("launch ", position, " names no kernel");
  validate_extents(subject + " has grid", launch.grid, kLargestGrid);
  validate_extents(subject + " has block", launch.block, kLargestBlock);
  if (launch.block[0] * launch.block[1] * launch.block[2] > kMostThreads) {
    refuse(subject, " has block ", list_text(launch.block), ", which is over ", kMostThreads,
           " threads");
  }
  if (launch.dynamic_shared_bytes < 0 || !std::in_range<int32_t>(launch.dynamic_shared_bytes)) {
    refuse(subject, " has dynamic_shared_bytes ", launch.dynamic_shared_bytes);
  }
  if (launch.arguments.size() > kMostArguments) {
    refuse(subject, " has over ", kMostArguments, " arguments");
  }
  for (const Argument& argument : launch.arguments) {
    const auto* tensor = std::get_if<TensorIndex>(&argument);
    if (tensor != nullptr && tensor->value >= tensor_count) {
      refuse(subject, " passes tensor ", tensor->value, " of ", tensor_count);
    }
  }
}

}  // namespace

void validate(const Plan& plan) {
  if (compute_capability(plan) <= 0) refuse("arch is '", plan.arch, "', not one such as 'sm_90'");
  if (plan.tensors.size() > kMostTensors) refuse("there are over ", kMostTensors, " tensors");
  std::set<std::string_view> names;
  for (const Tensor& tensor : plan.tensors) {
    if (tensor.name.empty()) refuse("a tensor has no name");
    if (!names.insert(tensor.name).second) refuse("two tensors are named '", tensor.name, "'");
    validate_tensor(tensor);
  }
  if (plan.launches.empty()) refuse("there is no launch");
  for (size_t position = 0; position < plan.launches.size(); ++position) {
    validate_launch(plan.launches[position], position, plan.tensors.size());
  }
}

size_t byte_size(const Tensor& tensor) {
  size_t bytes = element_bytes(tensor.dtype);
  for (const int64_t extent : tensor.shape) bytes *= extent;
  return bytes;
}

int compute_capability(const Plan& plan) {
  std::string_view digits = plan.arch;
  if (!digits.starts_with("sm_")) return 0;
  digits.remove_prefix(3);
  if (digits.ends_with('a') || digits.ends_with('f')) digits.remove_suffix(1);
  int capability = 0;
  const char* end = digits.data() + digits.size();
  return std::from_chars(digits.data(), end, capability).ptr == end ? capability : 0;
}

}  // namespace tctune::runtime
