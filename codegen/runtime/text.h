#pragma once

#include <cstdint>
#include <span>
#include <sstream>
#include <string>

// Message building for a library that may not link fmt.
namespace tctune::runtime {

template <typename... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  (stream << ... << parts);
  return stream.str();
}

// Such as "[64, 32]".
inline std::string list_text(std::span<const int64_t> numbers) {
  std::string result;
  for (const int64_t number : numbers) result += text(result.empty() ? "" : ", ", number);
  return text('[', result, ']');
}

}  // namespace tctune::runtime
