#pragma once

#include <cstdint>

// Bounds the time that one gradient takes, since it is made inside the server. All the work is in
// building and comparing formulas, so those count their steps.
namespace tctune::lang::gradient {

// While one lives, its thread may take so many steps and no more.
class WorkLimit {
 public:
  WorkLimit();
  ~WorkLimit();
  WorkLimit(const WorkLimit&) = delete;
  WorkLimit& operator=(const WorkLimit&) = delete;
};

// Throws InputError once the limit is passed.
void spend_work(int64_t steps);

}  // namespace tctune::lang::gradient
