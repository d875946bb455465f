#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "codegen/runtime/plan.h"

namespace tctune::runtime {

// A plan's compiled code, wherever it is kept. One of the two may be empty.
struct Images {
  std::string_view cubin;
  std::string_view ptx;
};

// What launching needs from a bundle folder.
struct Bundle {
  Plan plan;
  std::string cubin;
  std::string ptx;

  Images images() const { return {cubin, ptx}; }
};

// Needs no driver. Throws BundleError.
Bundle read_bundle(const std::filesystem::path& folder);

// Throws BundleError if there is no image or the cubin is cut short. The driver is never told an
// image's length, so it would read past the end of such a one.
void validate(const Images& images);

}  // namespace tctune::runtime
