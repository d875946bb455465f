#pragma once

#include <string_view>
#include <utility>

namespace tctune::process {

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_ = -1;
};

// Returns `result`, or throws std::system_error from errno if it is negative. `action` completes
// "cannot ...".
int checked(int result, std::string_view action);

}  // namespace tctune::process
