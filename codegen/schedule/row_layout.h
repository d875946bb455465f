#pragma once

#include "codegen/schedule/axis_group.h"

// How the rows of a stage lie in memory, and what a row reads more than once.
namespace tctune::codegen {

// The axes that the threads of a row share in a step: its section's own, or else its reduction's.
const ir::Expressions& swept_axes(const Section& section, const Step& step);

// Whether neighbouring rows, rather than the elements of one row, are neighbours in memory, as in
// a sum over columns.
bool rows_lie_side_by_side(const Stage& stage);

// A load that several steps make at the same places in a row.
struct RepeatedRead {
  ir::Expression load;  // flattened over "row" and "position"
  int64_t extent = 0;   // of the position
};

struct RowLayout {
  AxisGroup rows;
  bool side_by_side = false;
  int64_t width = 1;       // of the widest vector: across rows if they are side by side, else along
  int64_t longest = 1;     // the most terms or elements that a team can share in any step of a row
  bool contracts = false;  // whether a section's own elements are reductions
  std::vector<RepeatedRead> repeated;
  int64_t passed_bytes = 0;  // per row, from one section to later ones
};

RowLayout analyze_rows(const Stage& stage);

// Whether a section after `section` reads what `step` computes.
bool is_read_later(const Stage& stage, const Section& section, const Step& step);

}  // namespace tctune::codegen
