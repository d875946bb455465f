#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "client/cli/input_files.h"
#include "tctune/v1/service.pb.h"

namespace tctune::cli {

// The folder of --dump-tensors. Users do not choose its files' names, so it replaces only an
// earlier dump, whose files a hidden one lists.
class DumpFolder {
 public:
  // Throws InputError if it could not hold these tensors, or has .npy files that it must not lose.
  DumpFolder(std::filesystem::path folder, const std::vector<std::string>& tensors,
             const InputFiles& inputs);

  // The intermediates and the outputs, in place of all of an earlier dump. Returns a line for
  // people.
  std::string write(const v1::RunResponse& response) const;

 private:
  std::filesystem::path folder_;
  std::vector<std::string> earlier_;
};

}  // namespace tctune::cli
