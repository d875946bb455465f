#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "tctune/v1/bundle.pb.h"
#include "tctune/v1/debugging.pb.h"

// Checking kernels that no statements stand behind.
namespace tctune::debug {

using Tensors = std::vector<v1::TensorData>;

// As measure::Device::run on the user's inputs, which starts with every byte of the buffers at
// 0xff.
using RunBundle = std::function<Tensors(const v1::Bundle&)>;

struct LaunchReport {
  v1::RunCheck check;
  // What each launch changed, if that was asked for. Versions are named as a program's are, and the
  // outputs' last ones are left out.
  Tensors intermediates;
};

// Runs the first launch, then the first two, and so on, to see what each changes. It cannot tell
// whether an infinity is meant, so one fails only if it is in an output and no launch makes a NaN.
LaunchReport check_launches(const v1::Bundle& bundle, const Tensors& inputs, const RunBundle& run,
                            bool keep_intermediates);

// The NaNs or infinities of an output where `expected`, with its type and shape, has none.
std::optional<v1::Finding> find_unexpected(const v1::TensorData& output, std::string_view expected);

}  // namespace tctune::debug
