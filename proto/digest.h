#pragma once

#include <string>
#include <string_view>

namespace tctune {

// The SHA-256 of `bytes` in lower-case hexadecimal. Every key and identity is one of these.
std::string sha256_hex(std::string_view bytes);

}  // namespace tctune
