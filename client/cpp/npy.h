#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "proto/scalar_type.h"
#include "tctune/v1/problem.pb.h"

// Tensors as NumPy's .npy files. NumPy has no bfloat16, so float32 stands in for it both ways.
namespace tctune::client {

// Reads the tensor `name`, which has this type, from a file of format 1, 2 or 3, in C or Fortran
// order and either byte order. Throws InputError, naming the file, the tensor and the cause.
v1::TensorData read_npy(const std::filesystem::path& path, const std::string& name,
                        ScalarType type);

// Throws InputError if write_npy_files would refuse this folder for these tensors.
void check_npy_folder(const std::filesystem::path& folder, const std::vector<std::string>& tensors);

// Writes NAME.npy for each tensor: all of them or none.
void write_npy_files(const std::vector<v1::TensorData>& tensors,
                     const std::filesystem::path& folder);

std::string npy_file_name(const std::string& tensor);

}  // namespace tctune::client
