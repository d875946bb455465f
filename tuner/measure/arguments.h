#pragma once

#include <span>
#include <vector>

#include "tctune/v1/bundle.pb.h"
#include "tuner/measure/layout.h"
#include "tuner/process/descriptor.h"

namespace tctune::measure {

// The inputs and outputs of one run, in memory that is shared with a child.
class SharedArguments {
 public:
  // Copies the inputs in. Throws InputError, naming one that is missing, unknown or repeated, or
  // has the wrong type, shape or length. Only the manifest's tensors matter.
  SharedArguments(const v1::Manifest& manifest, std::span<const v1::TensorData> inputs);

  const process::Descriptor& memory() const { return memory_; }

  std::vector<v1::TensorData> outputs() const;

 private:
  const v1::Manifest& manifest_;
  Layout layout_;
  process::Descriptor memory_;
};

}  // namespace tctune::measure
