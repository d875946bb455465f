#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>

#include "codegen/lang/program.h"
#include "tctune/v1/bundle.pb.h"
#include "tuner/measure/layout.h"
#include "tuner/process/memory.h"
#include "tuner/reference/compare.h"

namespace tctune::measure {

// A candidate computed the wrong values, or left some out.
class WrongResult : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// What outputs and scratch hold before a pass. The first is a NaN in every float type, and the
// second a NaN or a huge number. They differ so that a skipped write cannot be right in both.
constexpr std::byte poison_for(reference::Pass pass) {
  return pass == reference::Pass::kRandom ? std::byte{0xff} : std::byte{0x7e};
}

bool is_poison(std::span<const std::byte> element, reference::Pass pass);

// Such as "C(3, 17)", for a row-major position.
std::string name_element(const lang::Tensor& tensor, int64_t position);

// A device child's read-only view of a SharedReference.
class Expectations {
 public:
  // `is_separated` if the program is from separate_stages().
  Expectations(lang::Program program, bool is_separated, uint64_t id, int memory);

  const lang::Program& program() const { return program_; }
  bool is_separated() const { return is_separated_; }
  uint64_t id() const { return id_; }

  // Why matching this reference shows little, or empty. It counts outputs from 1, because a result
  // is shared by programs that name them differently.
  const std::string& warning() const { return warning_; }

  // The position in the program of the input or output that a manifest names.
  int position_of(const v1::PlanTensor& tensor) const;

  // Throws WrongResult unless the manifest's inputs and outputs are exactly the program's.
  void check_signature(const v1::Manifest& manifest) const;

  // Mapped read-only, whatever the type says.
  std::span<std::byte> values(reference::Pass pass, int tensor) const {
    return layout_.values(pass, tensor).within(mapping_.bytes());
  }

  // The same values, as a file that can be mapped again.
  int memory() const { return memory_.get(); }
  const Extent& extent_of(reference::Pass pass, int tensor) const {
    return layout_.values(pass, tensor);
  }

  // Judges the elements from position `first` on, and returns the largest error as a share of its
  // tolerance. Throws WrongResult.
  double check(reference::Pass pass, int tensor, std::span<const std::byte> got,
               int64_t first = 0) const;

 private:
  reference::Expected expected(reference::Pass pass, int tensor) const;
  std::string find_warning() const;
  void check_written(reference::Pass pass, int tensor, std::span<const std::byte> got,
                     int64_t first) const;

  lang::Program program_;
  bool is_separated_;
  uint64_t id_;
  ReferenceLayout layout_;
  process::Descriptor memory_;
  process::Mapping mapping_;
  std::string warning_;
};

}  // namespace tctune::measure
