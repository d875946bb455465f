#include "tests/tuner/reference/harness.h"

#include <stdexcept>

#include "tuner/reference/elements.h"

namespace tctune::reference {
namespace {

std::vector<std::byte> to_bytes(ScalarType type, const Values& values) {
  std::vector<std::byte> bytes(values.size() * byte_size(type));
  with_element_type(type, [&]<typename Element>() {
    auto* elements = reinterpret_cast<Element*>(bytes.data());
    for (const double value : values) *elements++ = static_cast<Element>(value);
  });
  return bytes;
}

}  // namespace

Harness::Harness(const std::string& source, const lang::Sizes& sizes, lang::Numerics numerics,
                 const Options& options)
    : program_(lang::analyze({.source = source, .sizes = sizes, .numerics = numerics})),
      options_(options) {
  // Poison shows an element that the reference leaves unwritten.
  for (const lang::Tensor& tensor : program_.tensors) {
    values_.emplace_back(value_bytes(tensor), std::byte{0x7b});
    tolerances_.emplace_back(tolerance_bytes(tensor), std::byte{0x7b});
  }
}

void Harness::generate(Pass pass, uint64_t seed) {
  for (int tensor = 0; program_.tensors[tensor].role == lang::Role::kInput; ++tensor) {
    InputGenerator(program_).fill(tensor, pass, seed, values_[tensor]);
  }
}

void Harness::set(const std::string& name, const Values& values) {
  values_[find(name)] = to_bytes(tensor(name).type, values);
}

void Harness::evaluate() {
  std::vector<std::span<std::byte>> memory;
  memory.reserve(values_.size());
  for (size_t tensor = 0; tensor < values_.size(); ++tensor) {
    if (program_.tensors[tensor].role != lang::Role::kTemporary)
      memory.emplace_back(values_[tensor]);
  }
  reference::evaluate(program_, memory, options_);
}

void Harness::expect() {
  if (!reference_) reference_.emplace(program_, options_);
  std::vector<TensorMemory> memory;
  memory.reserve(values_.size());
  for (size_t tensor = 0; tensor < values_.size(); ++tensor) {
    memory.push_back({values_[tensor], tolerances_[tensor]});
  }
  reference_->expect(memory);
}

Values Harness::get(const std::string& name) const {
  Values values(element_count(tensor(name).shape));
  with_element_type(tensor(name).type, [&]<typename Element>() {
    const auto* elements = reinterpret_cast<const Element*>(values_[find(name)].data());
    for (double& value : values) value = static_cast<double>(*elements++);
  });
  return values;
}

Values Harness::tolerances(const std::string& name) const {
  Values values(element_count(tensor(name).shape));
  for (size_t position = 0; position < values.size(); ++position) {
    values[position] = tolerance_at(tensor(name), expected(name), static_cast<int64_t>(position));
  }
  return values;
}

Comparison Harness::judge(const std::string& name, const Values& got) const {
  if (std::ssize(got) != element_count(tensor(name).shape)) throw std::logic_error("wrong length");
  return compare(tensor(name), expected(name), to_bytes(tensor(name).type, got));
}

int Harness::find(const std::string& name) const {
  for (int position = 0; position < std::ssize(program_.tensors); ++position) {
    if (program_.tensors[position].name == name) return position;
  }
  throw std::logic_error("no tensor " + name);
}

}  // namespace tctune::reference
