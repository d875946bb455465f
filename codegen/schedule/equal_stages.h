#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "codegen/schedule/choice.h"
#include "codegen/schedule/stage.h"

namespace tctune::codegen {

// Finds stages that do the same to other tensors under the same mapping, as the layers of a network
// do. One kernel serves them all.
class EqualStages {
 public:
  struct Match {
    size_t stage = 0;  // counts the calls of add()
    // This stage's name for each tensor of that one.
    std::map<std::string, std::string> names;
  };

  // Returns the first stage that equals this one, unless it is itself the first.
  std::optional<Match> add(const Stage& stage, const Point& mapping);

 private:
  struct Form {
    size_t stage = 0;
    Point mapping;
    std::vector<size_t> outline;     // how `expressions` divides into sections and steps
    ir::Expressions expressions;     // with tensors and axes numbered as they first appear
    std::vector<std::string> names;  // of the tensors
  };

  Form form_of(const Stage& stage);

  size_t count_ = 0;
  std::multimap<uint64_t, Form> forms_;  // by hash
  // Expressions compare buffers by address.
  std::map<std::tuple<size_t, ScalarType, std::vector<int64_t>>, ir::Buffer> numbered_;
};

}  // namespace tctune::codegen
