#pragma once

#include <cuda.h>

#include <functional>
#include <map>
#include <string>

#include "tuner/emulator/statistics.h"

namespace tctune::stand_in {

// A GPU that the stand-in poses as.
struct Model {
  std::string name;  // says that it is emulated
  int compute_capability = 0;
  double bytes_per_us = 0;
  std::map<CUdevice_attribute, int> attributes;
  std::function<double(const emulator::Statistics&)> estimate_us;
};

// Throws InputError unless `target` is a known target's name.
Model model_of(const std::string& target);

}  // namespace tctune::stand_in
