#pragma once

#include <cstddef>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "codegen/lang/front_end.h"
#include "tuner/reference/compare.h"
#include "tuner/reference/inputs.h"
#include "tuner/reference/reference.h"

namespace tctune::reference {

using Values = std::vector<double>;

// Schedules every statement, however small.
inline constexpr Options kAlwaysSchedule = {.least_scheduled_work = 0};

// A program with memory for its tensors, which go by the user's names.
class Harness {
 public:
  Harness(const std::string& source, const lang::Sizes& sizes,
          lang::Numerics numerics = lang::Numerics::kStrict, const Options& options = {});

  const lang::Program& program() const { return program_; }
  const lang::Tensor& tensor(const std::string& name) const { return program_.tensors[find(name)]; }

  void generate(Pass pass, uint64_t seed = 1);
  void set(const std::string& name, const Values& values);
  void evaluate();
  void expect();

  Values get(const std::string& name) const;
  Values tolerances(const std::string& name) const;
  Expected expected(int position) const { return {values_[position], tolerances_[position]}; }
  Expected expected(const std::string& name) const { return expected(find(name)); }
  // Compares these values, rounded to the tensor's type, with the expected ones.
  Comparison judge(const std::string& name, const Values& got) const;

  // For integers that a double does not hold.
  template <typename Element>
  std::span<Element> elements(const std::string& name) {
    auto& bytes = values_[find(name)];
    return {reinterpret_cast<Element*>(bytes.data()), bytes.size() / sizeof(Element)};
  }

 private:
  int find(const std::string& name) const;

  lang::Program program_;
  Options options_;
  std::optional<Reference> reference_;
  std::vector<std::vector<std::byte>> values_;
  std::vector<std::vector<std::byte>> tolerances_;
};

}  // namespace tctune::reference
