#pragma once

#include <span>
#include <string_view>

// The files that embed.cmake builds into the program.
namespace tctune::server {

struct EmbeddedFile {
  std::string_view name;  // without its folder
  std::string_view sha256;
  std::string_view contents;
};

// The dashboard's page, script, style, icon and licences.
std::span<const EmbeddedFile> embedded_assets();
// The programs of examples/, and its suite.json.
std::span<const EmbeddedFile> embedded_examples();

}  // namespace tctune::server
