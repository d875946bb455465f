#pragma once

#include <filesystem>

#include "tctune/v1/bundle.pb.h"

// Bundles on disk, as docs/bundles.md describes them.
namespace tctune::client {

// The newest format that is read.
inline constexpr int kBundleFormat = 1;

// Reads the manifest and whichever kernel files exist; one of kernel.cu and kernel.ptx must. The
// tensors are checked, and that launches name only those. Throws InputError.
v1::Bundle read_bundle(const std::filesystem::path& folder);

// Throws InputError if write_bundle would refuse this folder: it cannot be written to, or it has a
// file with one of a bundle's names that is not part of a bundle.
void check_bundle_folder(const std::filesystem::path& folder);

// Writes the bundle whole or not at all, in place of an earlier one. Other files stay.
void write_bundle(const v1::Bundle& bundle, const std::filesystem::path& folder);

}  // namespace tctune::client
