#pragma once

#include <google/protobuf/repeated_field.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Figures and tables as text, in ASCII.
namespace tctune::cli {

using Extents = google::protobuf::RepeatedField<int32_t>;

std::string format_microseconds(double microseconds);  // "12.3 us", "4.56 ms"
std::string format_elapsed(double seconds);            // "4.2 s", "3 min 05 s"
std::string format_bytes(int64_t bytes);               // "512 B", "12.0 MiB"
std::string format_count(int64_t count);               // "1,234,567"
std::string format_figure(double value);               // three digits or more: "0.123", "12,345"
std::string format_bounds(const Extents& bounds);      // "32x8x1"
std::string format_tensor_type(std::string_view dtype, const Extents& shape);
std::string plural(int64_t count, std::string_view noun);  // "1 trial", "2 trials"

// An enum value's name after its prefix, in lower case.
std::string enum_word(const std::string& name, std::string_view prefix);

class Table {
 public:
  // One character for each column: '<' aligns it left and '>' right.
  explicit Table(std::string alignments) : alignments_(std::move(alignments)) {}

  // A row may leave out its last cells.
  void add_row(std::vector<std::string> cells);

  std::string to_string() const;

 private:
  std::string alignments_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace tctune::cli
