#include "tuner/measure/child/expectations.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "tuner/measure/manifest.h"
#include "tuner/measure/separate_stages.h"

namespace tctune::measure {

bool is_poison(std::span<const std::byte> element, reference::Pass pass) {
  return std::ranges::all_of(element, [&](std::byte byte) { return byte == poison_for(pass); });
}

std::string name_element(const lang::Tensor& tensor, int64_t position) {
  std::vector<int64_t> subscripts(tensor.shape.size());
  for (size_t i = subscripts.size(); i-- > 0; position /= tensor.shape[i]) {
    subscripts[i] = position % tensor.shape[i];
  }
  return fmt::format("{}({})", tensor.name, fmt::join(subscripts, ", "));
}

Expectations::Expectations(lang::Program program, bool is_separated, uint64_t id, int memory)
    : program_(std::move(program)),
      is_separated_(is_separated),
      id_(id),
      layout_(program_),
      memory_(process::checked(fcntl(memory, F_DUPFD_CLOEXEC, 0), "keep the reference")),
      mapping_(memory, process::Access::kRead),
      warning_(find_warning()) {}

reference::Expected Expectations::expected(reference::Pass pass, int tensor) const {
  return {values(pass, tensor), layout_.tolerances(pass, tensor).within(mapping_.bytes())};
}

// The random pass decides: small integers cannot stand in for it, as they leave most bits unused.
std::string Expectations::find_warning() const {
  std::string warnings;
  int outputs = 0;
  for (int i = 0; i < std::ssize(program_.tensors); ++i) {
    if (program_.tensors[i].role != lang::Role::kOutput) continue;
    lang::Tensor output = program_.tensors[i];
    const reference::Expected values = expected(reference::Pass::kRandom, i);
    if (is_separated_) {
      // A random mask makes half of attention's scores infinite, and leaves the rest to check.
      constexpr double kWeakShare = 0.75;
      output.name = describe_stage_result(output);
      if (auto first = reference::weak_check_warning(output, values, kWeakShare)) return *first;
      continue;
    }
    output.name = fmt::format("output {}", ++outputs);
    const auto warning = reference::weak_check_warning(output, values);
    if (warning) warnings += (warnings.empty() ? "" : "; ") + *warning;
  }
  return warnings;
}

int Expectations::position_of(const v1::PlanTensor& tensor) const {
  const lang::Role role = is_input(tensor) ? lang::Role::kInput : lang::Role::kOutput;
  for (int i = 0; i < std::ssize(program_.tensors); ++i) {
    const lang::Tensor& wanted = program_.tensors[i];
    if (wanted.canonical_name == tensor.name() && wanted.role == role &&
        wanted.type == type_of(tensor) && std::ranges::equal(wanted.shape, tensor.shape())) {
      return i;
    }
  }
  throw WrongResult(fmt::format("the program has no {} '{}' of {}[{}]", tensor.role(),
                                tensor.name(), tensor.dtype(), fmt::join(tensor.shape(), ", ")));
}

void Expectations::check_signature(const v1::Manifest& manifest) const {
  std::vector<bool> present(program_.tensors.size());
  for (const v1::PlanTensor& tensor : manifest.tensors()) {
    if (!is_scratch(tensor)) present[position_of(tensor)] = true;
  }
  for (size_t i = 0; i < present.size(); ++i) {
    const lang::Tensor& tensor = program_.tensors[i];
    if (present[i] || tensor.role == lang::Role::kTemporary) continue;
    throw WrongResult(fmt::format("the manifest lacks '{}'", tensor.canonical_name));
  }
}

double Expectations::check(reference::Pass pass, int tensor, std::span<const std::byte> got,
                           int64_t first) const {
  const lang::Tensor& described = program_.tensors[tensor];
  const reference::Comparison comparison =
      reference::compare(described, expected(pass, tensor), got, first);
  // A tolerance can be wide enough to accept poison. Kernels do make the first pass's NaN, and any
  // integer, but not the second pass's number nor such a bool.
  const bool poison_is_proof = described.type == ScalarType::kBool ||
                               (is_float(described.type) && pass != reference::Pass::kRandom);
  if (poison_is_proof || !comparison.matches()) check_written(pass, tensor, got, first);
  if (comparison.matches()) return comparison.worst_share;
  throw WrongResult(fmt::format(
      "on {}, {}", pass == reference::Pass::kRandom ? "random inputs" : "small integers",
      comparison.message));
}

void Expectations::check_written(reference::Pass pass, int tensor, std::span<const std::byte> got,
                                 int64_t first) const {
  const size_t size = byte_size(program_.tensors[tensor].type);
  const std::span<const std::byte> wanted = values(pass, tensor).subspan(first * size);
  for (size_t at = 0; at < got.size(); at += size) {
    if (got[at] != poison_for(pass) || !is_poison(got.subspan(at, size), pass) ||
        is_poison(wanted.subspan(at, size), pass)) {
      continue;
    }
    throw WrongResult(fmt::format("{} was never written",
                                  name_element(program_.tensors[tensor], first + at / size)));
  }
}

}  // namespace tctune::measure
