#include "tuner/measure/arguments.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "proto/error.h"
#include "tuner/measure/manifest.h"
#include "tuner/process/memory.h"

namespace tctune::measure {
namespace {

void check_input(const v1::PlanTensor& wanted, const v1::TensorData& given) {
  if (given.dtype() != wanted.dtype()) {
    throw InputError(fmt::format("input '{}' must be {}, but it is {}", wanted.name(),
                                 wanted.dtype(), given.dtype()));
  }
  if (!std::ranges::equal(given.shape(), wanted.shape())) {
    throw InputError(fmt::format("input '{}' must have the shape {}, but it has {}", wanted.name(),
                                 wanted.shape(), given.shape()));
  }
  if (given.data().size() != bytes_of(wanted)) {
    throw InputError(fmt::format("input '{}' must have {} bytes of data, but it has {}",
                                 wanted.name(), bytes_of(wanted), given.data().size()));
  }
}

void check_inputs(const v1::Manifest& manifest, std::span<const v1::TensorData> inputs) {
  std::vector<std::string> names;
  for (const v1::PlanTensor& tensor : manifest.tensors()) {
    if (is_input(tensor)) names.push_back(tensor.name());
  }
  for (const v1::TensorData& input : inputs) {
    if (std::ranges::count(names, input.name()) == 0) {
      throw InputError(fmt::format("there is no input '{}'; the inputs are [{}]", input.name(),
                                   fmt::join(names, ", ")));
    }
    check_input(manifest.tensors(find_tensor(manifest, input.name())), input);
  }
  for (const std::string& name : names) {
    const auto count = std::ranges::count(inputs, name, &v1::TensorData::name);
    if (count == 1) continue;
    throw InputError(
        fmt::format("input '{}' is {}", name, count == 0 ? "missing" : "given more than once"));
  }
}

}  // namespace

SharedArguments::SharedArguments(const v1::Manifest& manifest,
                                 std::span<const v1::TensorData> inputs)
    : manifest_(manifest) {
  check_inputs(manifest, inputs);
  layout_ = Layout::of_arguments(manifest);
  memory_ = process::create_shared_memory(layout_.size());
  const process::Mapping mapping(memory_.get(), process::Access::kWrite);
  for (const v1::TensorData& input : inputs) {
    const auto bytes = layout_[find_tensor(manifest, input.name())].within(mapping.bytes());
    std::memcpy(bytes.data(), input.data().data(), bytes.size());
  }
}

std::vector<v1::TensorData> SharedArguments::outputs() const {
  const process::Mapping mapping(memory_.get(), process::Access::kRead);
  std::vector<v1::TensorData> outputs;
  for (int i = 0; i < manifest_.tensors_size(); ++i) {
    const v1::PlanTensor& tensor = manifest_.tensors(i);
    if (!is_output(tensor)) continue;
    v1::TensorData& output = outputs.emplace_back();
    output.set_name(tensor.name());
    output.set_dtype(tensor.dtype());
    *output.mutable_shape() = tensor.shape();
    const auto bytes = layout_[i].within(mapping.bytes());
    output.set_data(bytes.data(), bytes.size());
  }
  return outputs;
}

}  // namespace tctune::measure
