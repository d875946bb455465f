#include "tuner/process/descriptor.h"

#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

namespace tctune::process {

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

int checked(int result, std::string_view action) {
  if (result >= 0) return result;
  const int code = errno;
  throw std::system_error(code, std::generic_category(), "cannot " + std::string(action));
}

}  // namespace tctune::process
