#pragma once

#include <string>
#include <string_view>

namespace tctune::client {

struct Address {
  std::string target;  // for gRPC
  bool loopback = false;
};

// Takes the forms that Client::connect lists. Throws InputError.
Address parse_address(std::string_view text);

}  // namespace tctune::client
