#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "proto/scalar_type.h"

// The Python dictionary at the head of a .npy file.
namespace tctune::client {

struct NpyHeader {
  ScalarType type = ScalarType::kFloat32;  // never bfloat16, which NumPy lacks
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;  // each from 0 to 2^31 - 1
};

// Throws InputError, with the cause alone, for a damaged header or a type that TC lacks.
NpyHeader parse_npy_header(std::string_view dictionary);

// All that comes before the elements of a little-endian, row-major array.
std::string npy_preamble(ScalarType type, const std::vector<int64_t>& shape);

// As Python prints a tuple: "()", "(3,)", "(3, 4)".
std::string python_tuple(const std::vector<int64_t>& shape);

}  // namespace tctune::client
