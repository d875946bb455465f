#pragma once

#include <cstddef>
#include <cstdint>
#include <random>

namespace tctune::search {

// The same numbers from the same seed everywhere. The standard fixes this engine's output, but not
// that of its distributions.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // From 0 up to count, which is too small for the remainder's bias to matter.
  size_t below(size_t count) { return engine_() % count; }
  bool chance(size_t percent) { return below(100) < percent; }

  template <typename Items>
  auto one_of(const Items& items) {
    return items[below(items.size())];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace tctune::search
