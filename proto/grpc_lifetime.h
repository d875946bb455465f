#pragma once

namespace tctune {

// Keeps gRPC's threads until the process ends. Otherwise destroying the last channel or server
// joins them, and after a large transfer one of them sleeps for up to ten seconds.
void keep_grpc_running();

}  // namespace tctune
