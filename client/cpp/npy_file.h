#pragma once

#include <deque>
#include <string>

#include "client/cpp/output_folder.h"
#include "tctune/v1/problem.pb.h"

// Apart from npy.h, which is installed.
namespace tctune::client {

// NAME.npy, for write_files. It views the tensor's data and what it adds to `storage`.
OutputFile npy_file(const v1::TensorData& tensor, std::deque<std::string>& storage);

}  // namespace tctune::client
