#pragma once

#include "codegen/schedule/stage.h"

namespace tctune::codegen {

// The box of one tensor that a tile of rows reads, for a tile that spans the axes y and x.
struct Footprint {
  struct Dimension {
    ir::Expression origin;  // of the box for a single row, over the stage's outer axes
    int64_t extent = 1;     // of that box
    int64_t y_step = 0;
    int64_t x_step = 0;
  };

  ir::Buffer tensor;
  std::vector<Dimension> dimensions;
  int64_t reads_per_row = 0;

  std::vector<int64_t> box(int64_t tile_y, int64_t tile_x) const;
  // Where a read of the tensor lies in the box, for the row at (y, x) in the tile.
  ir::Expressions position(const ir::Expression& read, const ir::Expression& y,
                           const ir::Expression& x) const;
};

// The tensors whose reads in an elementwise stage all move together with the row. One whose guard
// says more than that the read is in bounds is left out, because its box must not be loaded.
std::vector<Footprint> find_footprints(const Stage& stage, const ir::Expression& y,
                                       const ir::Expression& x);

// Whether every subscript lies inside its dimension.
ir::Expression is_inside(const ir::Buffer& tensor, const ir::Expressions& subscripts);

}  // namespace tctune::codegen
