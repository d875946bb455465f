#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tctune/v1/child.pb.h"
#include "tuner/measure/child/expectations.h"
#include "tuner/measure/child/lazy_buffer.h"

namespace tctune::measure {

// A sign that a launch leaves elements out. Blocks that did not run might write them, so only a
// run in full can settle it.
struct Doubt {
  std::string reason;
  bool grave = false;  // no mapping that covers its tensor is known to look like this
};

// One buffer that one launch writes, through one pass of a sampled check. The calls come in the
// order of their declarations.
class SampledResult {
 public:
  // Poisons the buffer.
  SampledResult(const v1::ResultHint& hint, const Expectations& expectations, reference::Pass pass,
                LazyBuffer& buffer, Patterns& patterns);

  // After the whole grid ran: every element must be there. Throws WrongResult.
  void check_all();

  // Or after some blocks ran: checks what they wrote, and poisons it again. Throws WrongResult.
  void check_written();
  // The same after a single tile ran, which stands for `weight` of them: one block, or for a split
  // reduction the blocks that share x and y. The shape and size of what it wrote are noted.
  // The grid's last tile comes last.
  void check_tile(double weight);

  // Whether the grid's `tiles` would cover the tensor, going by those that were checked.
  std::optional<Doubt> doubt(int64_t tiles) const;

  // Leaves in the buffer what the whole grid should have left, for later launches to read.
  void fill_from_reference();

  // Whether poison may be an element's right value, so that one pass alone could miss a gap.
  bool may_hide_gaps() const { return !is_float(tensor_.type); }

  // As a share of its tolerance.
  double worst_error() const { return worst_error_; }

 private:
  // Positions in the buffer, so beyond the tensor's size in all parts but the first.
  struct Run {
    int64_t begin = 0;
    int64_t end = 0;
  };

  std::span<std::byte> bytes_of(const Run& run) const;
  std::vector<Run> touched_runs() const;
  std::vector<Run> written_runs(const std::vector<Run>& touched) const;
  int64_t count_hidden(const Run& run) const;
  void check_and_clear(const std::vector<Run>& written);
  void check_elements(const Run& elements);
  void look_for_hole(const std::vector<Run>& written);

  const Expectations& expectations_;
  const reference::Pass pass_;
  const int position_;
  const lang::Tensor& tensor_;
  const int parts_;
  const int64_t elements_;
  const size_t element_bytes_;
  lang::Reduction reduction_ = lang::Reduction::kNone;
  LazyBuffer& buffer_;
  Patterns& patterns_;

  double worst_error_ = 0;
  bool has_tiles_ = false;
  // Both count elements whose right value is the poison itself, where a write cannot be seen.
  double written_ = 0;  // scaled to the grid
  int64_t largest_tile_ = 0;
  int64_t earliest_begin_ = INT64_MAX;
  int64_t last_tile_end_ = 0;
  std::optional<int64_t> hole_;
  std::vector<std::pair<Run, std::vector<std::byte>>> real_parts_;
};

}  // namespace tctune::measure
