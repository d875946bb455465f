#include "server/dashboard/downloads.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <ctime>
#include <memory>
#include <numeric>

#include "proto/json.h"
#include "proto/readable_json.h"

namespace tctune::server {
namespace {

// With the trial and the longest file's name, it fits the 100 bytes of a tar header.
constexpr size_t kLongestStem = 64;
constexpr size_t kTarBlock = 512;

std::string file_stem(std::string_view name) {
  std::string stem(name.substr(0, kLongestStem));
  std::ranges::replace_if(
      stem, [](char letter) { return !absl::ascii_isalnum(letter); }, '_');
  return stem.empty() ? "kernel" : stem;
}

HttpResponse attachment(const std::string& filename, const char* type, std::string body) {
  return {
      .content_type = type,
      .body = std::move(body),
      .headers = {{"Content-Disposition", fmt::format("attachment; filename=\"{}\"", filename)}}};
}

// A spreadsheet runs a cell that starts like a formula, so such a start gets an apostrophe. That
// goes for each place where one with other separators would start a cell, too.
std::string text_cell(std::string_view text) {
  std::string cell;
  bool at_start = true;
  for (const char letter : text) {
    if (at_start && std::string_view("=+-@\t\r").find(letter) != std::string_view::npos) {
      cell += '\'';
    }
    at_start = std::string_view(";\t\r\n").find(letter) != std::string_view::npos ||
               (at_start && (letter == ' ' || letter == '"'));
    cell.append(letter == '"' ? 2 : 1, letter);
  }
  return cell.find_first_of(",;\"\t\r\n") == std::string::npos ? cell : '"' + cell + '"';
}

// One value for each launch, with spaces between.
template <typename Items, typename Spell>
std::string each(const Items& items, const Spell& spell) {
  std::vector<std::string> words;
  words.reserve(items.size());
  for (const auto& item : items) words.push_back(fmt::to_string(spell(item)));
  return text_cell(fmt::to_string(fmt::join(words, " ")));
}

using Bounds = google::protobuf::RepeatedField<int32_t>;

std::string bounds(const v1::Result& result, const Bounds& (v1::Launch::*which)() const) {
  return each(result.launches(), [which](const v1::Launch& launch) {
    return fmt::to_string(fmt::join((launch.*which)(), "x"));
  });
}

constexpr std::string_view kColumns =
    "rank,trial,name,target,gpu,timing,median_us,low_us,high_us,tied,stale,gain,gflops,"
    "gigabytes_per_second,grid,block,requested_grid,requested_block,registers,spill_bytes,"
    "shared_bytes,occupancy,options,artifact,stale_reasons\r\n";

std::string csv_row(std::string_view name, const std::string& target, const v1::Result& result) {
  const v1::Timing& timing = result.timing();
  const auto& profiles = result.launch_profiles();
  const std::string cells[] = {
      fmt::to_string(result.rank()),
      fmt::to_string(result.trial()),
      text_cell(name),
      text_cell(target),
      text_cell(timing.gpu()),
      timing.kind() == v1::TIMING_KIND_MEASURED ? "measured" : "estimated",
      fmt::to_string(timing.median_us()),
      fmt::to_string(timing.low_us()),
      fmt::to_string(timing.high_us()),
      fmt::to_string(result.tied()),
      fmt::to_string(result.stale()),
      result.gain() > 0 ? fmt::to_string(result.gain()) : "",
      fmt::to_string(result.gflops()),
      fmt::to_string(result.gigabytes_per_second()),
      bounds(result, &v1::Launch::grid),
      bounds(result, &v1::Launch::block),
      bounds(result, &v1::Launch::requested_grid),
      bounds(result, &v1::Launch::requested_block),
      each(profiles, [](const auto& launch) { return launch.registers(); }),
      each(profiles, [](const auto& launch) { return launch.spill_bytes(); }),
      each(profiles, [](const auto& launch) { return launch.shared_bytes(); }),
      each(profiles, [](const auto& launch) { return launch.occupancy(); }),
      text_cell(to_compact_json(result.options())),
      text_cell(result.artifact()),
      text_cell(fmt::to_string(fmt::join(result.stale_reasons(), "; ")))};
  return fmt::format("{}\r\n", fmt::join(cells, ","));
}

// A POSIX ustar entry. A path that ends in a slash is a folder.
void add_to_tar(std::string& tar, const std::string& path, std::string_view contents) {
  std::string header(kTarBlock, '\0');
  const auto put = [&](size_t offset, std::string_view text) {
    header.replace(offset, text.size(), text);
  };
  const bool is_folder = path.ends_with('/');
  put(0, path);
  put(100, is_folder ? "0000755" : "0000644");
  put(108, "0000000");  // owner
  put(116, "0000000");  // group
  put(124, fmt::format("{:011o}", contents.size()));
  put(136, fmt::format("{:011o}", std::time(nullptr)));
  put(148, "        ");  // the checksum, which counts itself as spaces
  put(156, is_folder ? "5" : "0");
  put(257, "ustar");
  put(263, "00");
  const int sum = std::accumulate(header.begin(), header.end(), 0, [](int total, char byte) {
    return total + static_cast<uint8_t>(byte);
  });
  put(148, fmt::format("{:06o}{}", sum, '\0'));
  tar.append(header).append(contents);
  tar.append((kTarBlock - contents.size() % kTarBlock) % kTarBlock, '\0');
}

std::string gzip(const std::string& bytes) {
  constexpr int kGzipFraming = 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + kGzipFraming,
                   MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> owner(&stream, deflateEnd);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  if (deflate(&stream, Z_FINISH) != Z_STREAM_END) throw std::runtime_error("cannot compress");
  packed.resize(stream.total_out);
  return packed;
}

}  // namespace

HttpResponse top_as_csv(std::string_view name, const v1::TopKResponse& top) {
  std::string csv(kColumns);
  for (const v1::Result& result : top.results()) csv += csv_row(name, top.target(), result);
  return attachment(file_stem(name) + "-top.csv", "text/csv; charset=utf-8", std::move(csv));
}

HttpResponse bundle_as_archive(const v1::FetchKernelResponse& kernel) {
  const v1::Bundle& bundle = kernel.bundle();
  const std::string folder =
      fmt::format("{}-{}", file_stem(bundle.manifest().name()), kernel.result().trial());
  std::string tar;
  add_to_tar(tar, folder + "/", "");
  add_to_tar(tar, folder + "/manifest.json", to_readable_json(bundle.manifest()));
  add_to_tar(tar, folder + "/kernel.cu", bundle.source());
  add_to_tar(tar, folder + "/kernel.ptx", bundle.ptx());
  add_to_tar(tar, folder + "/kernel.cubin", bundle.cubin());
  tar.append(2 * kTarBlock, '\0');
  return attachment(folder + ".tar.gz", "application/gzip", gzip(tar));
}

}  // namespace tctune::server
