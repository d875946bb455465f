#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "proto/scalar_type.h"
#include "tctune/v1/bundle.pb.h"
#include "tctune/v1/target.pb.h"

namespace tctune::measure {

// Throws InputError if the manifest is malformed or disagrees with the kernels of the PTX, and
// InfeasibleError if a launch is beyond the target's limits.
void validate_bundle(const v1::Bundle& bundle, const v1::Target& target);

// Gives every grid and block of a valid manifest three entries, and every tensor an alignment.
void fill_defaults(v1::Manifest& manifest);

// The rest is for a valid manifest.

inline bool is_input(const v1::PlanTensor& tensor) { return tensor.role() == "input"; }
inline bool is_output(const v1::PlanTensor& tensor) { return tensor.role() == "output"; }
inline bool is_scratch(const v1::PlanTensor& tensor) { return tensor.role() == "scratch"; }

ScalarType type_of(const v1::PlanTensor& tensor);
size_t bytes_of(const v1::PlanTensor& tensor);

// The position of a tensor, or -1.
int find_tensor(const v1::Manifest& manifest, std::string_view name);

// All zeros if the manifest has none for this kernel.
const v1::KernelResources& resources_of(const v1::Manifest& manifest, std::string_view kernel);

// The product of a shape, a grid or a block.
int64_t product_of(const google::protobuf::RepeatedField<int32_t>& extents);

int64_t count_blocks(const v1::Manifest& manifest);

}  // namespace tctune::measure
