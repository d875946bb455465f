#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

// Bundles of the kernels in samples.cu. Each has the input "x" first and the output "y" second.
namespace tctune::testing {

std::string sample_ptx();  // for sm_75, so any supported GPU can compile it
std::string sample_cubin(const std::string& arch = "sm_90");  // or sm_75 or sm_80

// y = 0.5 x + 3, on `count` floats.
std::string affine_manifest(int count = 1000);
// The same on 1000 floats, and then a write to element `index` of `tensor`.
std::string poking_manifest(const std::string& tensor, int64_t index);
// y = the sum of 4096 floats, in two launches with scratch between them.
std::string total_manifest();
// y = x reversed, through 4 * `count` bytes of shared memory.
std::string reverse_manifest(int count);

void write_sample_bundle(const std::filesystem::path& folder, const std::string& manifest);

// 0, 1, 2 and so on.
std::vector<float> counting(size_t count);

}  // namespace tctune::testing
