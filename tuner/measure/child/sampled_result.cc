#include "tuner/measure/child/sampled_result.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tuner/measure/child/partial_results.h"

namespace tctune::measure {

SampledResult::SampledResult(const v1::ResultHint& hint, const Expectations& expectations,
                             reference::Pass pass, LazyBuffer& buffer, Patterns& patterns)
    : expectations_(expectations),
      pass_(pass),
      position_(hint.tensor()),
      tensor_(expectations.program().tensors[position_]),
      parts_(hint.parts()),
      elements_(element_count(tensor_.shape)),
      element_bytes_(byte_size(tensor_.type)),
      buffer_(buffer),
      patterns_(patterns) {
  for (const lang::Statement& statement : expectations.program().statements) {
    if (statement.tensor == position_) reduction_ = statement.reduction;
  }
  buffer_.fill(patterns_.tile(0x0101010101010101 * std::to_integer<uint64_t>(poison_for(pass))));
}

void SampledResult::check_all() { check_elements({0, elements_}); }

void SampledResult::check_written() { check_and_clear(written_runs(touched_runs())); }

void SampledResult::check_tile(double weight) {
  // A kernel can make the first pass's NaN, which would look like a gap.
  if (is_float(tensor_.type) && pass_ == reference::Pass::kRandom) return check_written();
  has_tiles_ = true;
  const std::vector<Run> touched = touched_runs();
  const std::vector<Run> written = written_runs(touched);
  int64_t seen = 0;
  int64_t hidden = 0;
  for (const Run& run : written) seen += run.end - run.begin;
  for (const Run& run : touched) hidden += count_hidden(run);
  written_ += weight * (seen + hidden);
  largest_tile_ = std::max(largest_tile_, seen + hidden);
  if (!written.empty()) earliest_begin_ = std::min(earliest_begin_, written.front().begin);
  last_tile_end_ = written.empty() ? 0 : written.back().end;
  look_for_hole(written);
  check_and_clear(written);
}

std::optional<Doubt> SampledResult::doubt(int64_t tiles) const {
  if (!has_tiles_) return std::nullopt;
  if (hole_) {
    return Doubt{fmt::format("{} was never written, though its neighbours were",
                             name_element(tensor_, *hole_ % elements_)),
                 true};
  }
  const int64_t needed = elements_ * parts_;
  // The first block, which is always sampled, has a whole tile and the most strides.
  if (static_cast<double>(largest_tile_) * tiles < needed) {
    return Doubt{fmt::format("part of {} was never written: {} tiles of at most {} elements cannot "
                             "cover its {}",
                             tensor_.name, tiles, largest_tile_, needed),
                 true};
  }
  // Blocks of unequal work put the total out by whole tiles. A smaller lack suggests a bad edge.
  const int64_t lacking = needed - std::llround(written_);
  if (lacking <= 0 || lacking >= largest_tile_) return std::nullopt;
  if (lacking == earliest_begin_ || lacking == needed - last_tile_end_) {
    const int64_t position = lacking == earliest_begin_ ? 0 : elements_ - 1;
    return Doubt{fmt::format("{} was never written", name_element(tensor_, position)), true};
  }
  return Doubt{fmt::format("{} seems to lack {} elements", tensor_.name, lacking)};
}

void SampledResult::fill_from_reference() {
  if (parts_ > 1) buffer_.fill(patterns_.tile(identity_pattern(reduction_, tensor_.type)));
  buffer_.start_with(expectations_.memory(), expectations_.extent_of(pass_, position_));
  // Only real parts show up a later launch that fails to read them all.
  for (const auto& [run, bytes] : real_parts_) std::ranges::copy(bytes, bytes_of(run).begin());
}

std::span<std::byte> SampledResult::bytes_of(const Run& run) const {
  return buffer_.bytes().subspan(run.begin * element_bytes_,
                                 (run.end - run.begin) * element_bytes_);
}

std::vector<SampledResult::Run> SampledResult::touched_runs() const {
  std::vector<Run> runs;
  for (const Extent& extent : buffer_.touched()) {
    const int64_t begin = extent.offset / element_bytes_;
    const int64_t end = std::min<int64_t>(begin + extent.size / element_bytes_, elements_ * parts_);
    if (begin < end) runs.push_back({begin, end});
  }
  return runs;
}

// No run crosses from one part into the next.
std::vector<SampledResult::Run> SampledResult::written_runs(const std::vector<Run>& touched) const {
  const std::byte poison = poison_for(pass_);
  const std::byte* const start = buffer_.bytes().data();
  std::vector<Run> runs;
  for (const Run& pages : touched) {
    const std::byte* const end = start + pages.end * element_bytes_;
    for (int64_t at = pages.begin; at < pages.end;) {
      const std::byte* changed = std::find_if(start + at * element_bytes_, end,
                                              [&](std::byte byte) { return byte != poison; });
      if (changed == end) break;
      const int64_t begin = (changed - start) / element_bytes_;
      const int64_t limit = std::min(pages.end, (begin / elements_ + 1) * elements_);
      for (at = begin; at < limit && !is_poison(bytes_of({at, at + 1}), pass_);) ++at;
      runs.push_back({begin, at});
    }
  }
  return runs;
}

// The elements that hold poison and could have been written with that very value.
int64_t SampledResult::count_hidden(const Run& run) const {
  if (is_float(tensor_.type) || (parts_ > 1 && element_bytes_ > 2)) return 0;
  const std::span<const std::byte> expected = expectations_.values(pass_, position_);
  int64_t hidden = 0;
  for (int64_t at = run.begin; at < run.end; ++at) {
    if (!is_poison(bytes_of({at, at + 1}), pass_)) continue;
    hidden += parts_ > 1 || is_poison(expected.subspan(at * element_bytes_, element_bytes_), pass_);
  }
  return hidden;
}

void SampledResult::check_and_clear(const std::vector<Run>& written) {
  std::vector<Run> in_any_part;
  for (const Run& run : written) {
    const int64_t begin = run.begin % elements_;
    in_any_part.push_back({begin, begin + run.end - run.begin});
  }
  std::ranges::sort(in_any_part, {}, &Run::begin);
  int64_t checked = 0;
  for (Run run : in_any_part) {
    run.begin = std::max(run.begin, checked);
    if (run.begin >= run.end) continue;
    checked = run.end;
    check_elements(run);
    for (int part = 0; parts_ > 1 && part < parts_; ++part) {
      const Run real = {run.begin + part * elements_, run.end + part * elements_};
      real_parts_.emplace_back(real, std::vector(bytes_of(real).begin(), bytes_of(real).end()));
    }
  }
  buffer_.discard_writes();
}

void SampledResult::check_elements(const Run& elements) {
  std::span<const std::byte> got = bytes_of(elements);
  std::vector<std::byte> combined;
  if (parts_ > 1) {
    // A minimum would pass over poison.
    const bool poison_is_proof = is_float(tensor_.type) && pass_ != reference::Pass::kRandom;
    for (int part = 0; poison_is_proof && part < parts_; ++part) {
      for (int64_t at = elements.begin; at < elements.end; ++at) {
        if (!is_poison(bytes_of({part * elements_ + at, part * elements_ + at + 1}), pass_))
          continue;
        throw WrongResult(
            fmt::format("part {} of {} was never written", part, name_element(tensor_, at)));
      }
    }
    combined.resize(got.size());
    combine_parts(reduction_, tensor_.type, got.data(), elements_ * element_bytes_, parts_,
                  combined);
    got = combined;
  }
  worst_error_ = std::max(worst_error_, expectations_.check(pass_, position_, got, elements.begin));
}

// Within a row, a block that strides over tiles leaves gaps at least as wide as a tile.
void SampledResult::look_for_hole(const std::vector<Run>& written) {
  const int64_t row = tensor_.shape.empty() ? 1 : tensor_.shape.back();
  for (size_t i = 1; i < written.size() && !hole_; ++i) {
    const Run gap = {written[i - 1].end, written[i].begin};
    const int64_t row_begin = gap.end / row * row;
    if (gap.begin <= row_begin) continue;
    const int64_t left = gap.begin - std::max(written[i - 1].begin, row_begin);
    const int64_t right = std::min(written[i].end, row_begin + row) - gap.end;
    const int64_t width = gap.end - gap.begin;
    if (width < std::max(left, right) && count_hidden(gap) < width) hole_ = gap.begin;
  }
}

}  // namespace tctune::measure
