#include "client/cpp/npy.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <optional>

#include "client/cpp/files.h"
#include "client/cpp/npy_file.h"
#include "client/cpp/npy_header.h"
#include "client/cpp/output_folder.h"
#include "proto/error.h"

namespace tctune::client {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr uint32_t kLongestHeader = 1 << 20;

NpyHeader read_header(InputFile& file) {
  const auto read_exactly = [&](size_t count) {
    std::string bytes = file.read(count);
    if (bytes.size() < count) throw InputError("it is truncated: it ends inside its header");
    return bytes;
  };
  const std::string magic = file.read(kMagic.size());
  if (magic.empty()) throw InputError("it is empty");
  if (magic.starts_with("PK")) {
    throw InputError("it is a zip archive, such as .npz; save each array with numpy.save");
  }
  if (!kMagic.starts_with(magic)) throw InputError("it is not a .npy file; use numpy.save");
  const int version = static_cast<unsigned char>(read_exactly(2).front());
  if (version < 1 || version > 3) {
    throw InputError(fmt::format("it has .npy version {}, and versions 1 to 3 are read", version));
  }
  const std::string length_field = read_exactly(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  if (length > kLongestHeader) throw InputError("its header is damaged: it is far too long");
  return parse_npy_header(read_exactly(length));
}

ScalarType type_in_files(ScalarType type) {
  return type == ScalarType::kBFloat16 ? ScalarType::kFloat32 : type;
}

void check_type(ScalarType found, const std::string& name, ScalarType type) {
  if (found == type_in_files(type)) return;
  throw InputError(fmt::format("it holds {}, but {} is {}; save it with .astype('{}')",
                               dtype_name(found), name, dtype_name(type),
                               dtype_name(type_in_files(type))));
}

std::string read_elements(InputFile& file, const NpyHeader& header) {
  const std::string shape = python_tuple(header.shape);
  int64_t bytes = byte_size(header.type);
  for (const int64_t extent : header.shape) {
    if (extent == 0) throw InputError(fmt::format("its shape {} has no elements", shape));
    if (__builtin_mul_overflow(bytes, extent, &bytes)) {
      throw InputError(fmt::format("its shape {} is too large", shape));
    }
  }
  const auto check_length = [&](uint64_t found) {
    if (found == static_cast<uint64_t>(bytes)) return;
    const std::string needs = fmt::format("shape {} needs {} bytes of data", shape, bytes);
    throw InputError(found < static_cast<uint64_t>(bytes)
                         ? fmt::format("it is truncated: {}, and it has {}", needs, found)
                         : fmt::format("it is too long: {}, and more follow", needs));
  };
  if (const std::optional<uint64_t> left = file.remaining()) check_length(*left);
  std::string data = file.read(bytes);
  check_length(data.size() + file.read(1).size());
  return data;
}

void reverse_each_element(std::string& data, int size) {
  for (auto element = data.begin(); element != data.end(); element += size) {
    std::reverse(element, element + size);
  }
}

// Reverses the order of the axes. The first and the last, which are the contiguous ones on each
// side, are walked in tiles that stay in the cache.
template <int kSize>
void reverse_axes(const char* from, char* to, const std::vector<int64_t>& shape) {
  constexpr int64_t kTile = 32;
  const int64_t rows = shape.front();
  const int64_t columns = shape.back();
  const int64_t planes = element_count(shape) / rows / columns;
  for (int64_t plane = 0; plane < planes; ++plane) {
    int64_t reversed = 0;
    for (int64_t rest = plane, axis = std::ssize(shape) - 2; axis > 0; --axis) {
      reversed = reversed * shape[axis] + rest % shape[axis];
      rest /= shape[axis];
    }
    for (int64_t first = 0; first < columns; first += kTile) {
      const int64_t last = std::min(columns, first + kTile);
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = first; column < last; ++column) {
          std::memcpy(to + ((row * planes + plane) * columns + column) * kSize,
                      from + ((column * planes + reversed) * rows + row) * kSize, kSize);
        }
      }
    }
  }
}

std::string to_row_major(const std::string& data, const NpyHeader& header) {
  const int size = byte_size(header.type);
  const auto reorder = size == 1   ? reverse_axes<1>
                       : size == 2 ? reverse_axes<2>
                       : size == 4 ? reverse_axes<4>
                                   : reverse_axes<8>;
  std::string result(data.size(), '\0');
  reorder(data.data(), result.data(), header.shape);
  return result;
}

template <typename From, typename To>
std::string convert_each(const std::string& data, To (*convert)(From)) {
  const size_t count = data.size() / sizeof(From);
  std::string result(count * sizeof(To), '\0');
  for (size_t index = 0; index < count; ++index) {
    From value;
    std::memcpy(&value, data.data() + index * sizeof(From), sizeof(From));
    const To converted = convert(value);
    std::memcpy(result.data() + index * sizeof(To), &converted, sizeof(To));
  }
  return result;
}

v1::TensorData read_tensor(InputFile& file, const std::string& name, ScalarType type) {
  const NpyHeader header = read_header(file);
  check_type(header.type, name, type);
  std::string data = read_elements(file, header);
  if (header.big_endian) reverse_each_element(data, byte_size(header.type));
  if (header.fortran_order && header.shape.size() > 1) data = to_row_major(data, header);
  if (type == ScalarType::kBFloat16) data = convert_each(data, to_bfloat16);
  // NumPy takes any byte but 0 as true, and kernels expect 1.
  if (type == ScalarType::kBool) {
    for (char& byte : data) byte = byte == 0 ? 0 : 1;
  }
  v1::TensorData tensor;
  tensor.set_name(name);
  tensor.set_dtype(std::string(dtype_name(type)));
  tensor.mutable_shape()->Add(header.shape.begin(), header.shape.end());
  tensor.set_data(std::move(data));
  return tensor;
}

}  // namespace

v1::TensorData read_npy(const std::filesystem::path& path, const std::string& name,
                        ScalarType type) {
  const std::string label = fmt::format("{} (input {})", path.string(), name);
  InputFile file(path, label);
  try {
    return read_tensor(file, name, type);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", label, error.what()));
  }
}

std::string npy_file_name(const std::string& tensor) { return tensor + ".npy"; }

void check_npy_folder(const std::filesystem::path& folder,
                      const std::vector<std::string>& tensors) {
  std::vector<std::string> names(tensors.size());
  std::ranges::transform(tensors, names.begin(), npy_file_name);
  check_output_folder(folder, names);
}

OutputFile npy_file(const v1::TensorData& tensor, std::deque<std::string>& storage) {
  const std::optional<ScalarType> type = parse_dtype(tensor.dtype());
  const std::vector<int64_t> shape(tensor.shape().begin(), tensor.shape().end());
  if (!type || element_count(shape) * byte_size(*type) != std::ssize(tensor.data())) {
    throw InputError(fmt::format("the data of {} does not fit its type and shape", tensor.name()));
  }
  const std::string& preamble = storage.emplace_back(npy_preamble(type_in_files(*type), shape));
  const std::string& data = type == ScalarType::kBFloat16
                                ? storage.emplace_back(convert_each(tensor.data(), from_bfloat16))
                                : tensor.data();
  return {npy_file_name(tensor.name()), {preamble, data}};
}

void write_npy_files(const std::vector<v1::TensorData>& tensors,
                     const std::filesystem::path& folder) {
  std::deque<std::string> storage;
  std::vector<OutputFile> files;
  files.reserve(tensors.size());
  for (const v1::TensorData& tensor : tensors) files.push_back(npy_file(tensor, storage));
  write_files(folder, files);
}

}  // namespace tctune::client
