#include "proto/grpc_lifetime.h"

#include <grpc/grpc.h>

#include <mutex>

namespace tctune {

void keep_grpc_running() {
  static std::once_flag once;
  std::call_once(once, grpc_init);
}

}  // namespace tctune
