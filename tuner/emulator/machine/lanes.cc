#include "tuner/emulator/machine/lanes.h"

namespace tctune::emulator {

std::string format_index(Dim3 index) {
  return "(" + std::to_string(index.x) + ", " + std::to_string(index.y) + ", " +
         std::to_string(index.z) + ")";
}

Dim3 unflatten(int64_t flat, Dim3 size) {
  return {static_cast<uint32_t>(flat % size.x), static_cast<uint32_t>(flat / size.x % size.y),
          static_cast<uint32_t>(flat / size.x / size.y)};
}

}  // namespace tctune::emulator
