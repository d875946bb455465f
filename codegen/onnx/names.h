#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

// ONNX's names are any bytes. These functions make them fit for messages, TC and file systems.
namespace tctune::onnx {

// Valid UTF-8, in which stray bytes and control characters are written as \xNN.
std::string escaped(std::string_view name);

// The same, cut short if it is long.
std::string printable(std::string_view name);

// An object, so that a call with a std::string does not find std::quoted.
inline constexpr auto quoted = [](std::string_view name) { return "'" + printable(name) + "'"; };

// `name` if it is a TC identifier that is short enough for a file. Otherwise the nearest one.
std::string identifier_for(std::string_view name);

// Hands out identifiers that differ in more than their case.
class Names {
 public:
  // Keeps this spelling from being handed out.
  void reserve(const std::string& name) { spellings_.insert(name); }

  // Whether claim() would return `name` itself.
  bool is_free(const std::string& name) const;
  std::string claim(std::string_view wanted);

 private:
  std::set<std::string> spellings_;
  std::set<std::string> folded_;
  std::map<std::string, int> last_numbers_;
};

}  // namespace tctune::onnx
