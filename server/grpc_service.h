#pragma once

#include <memory>

namespace grpc {
class Service;
}

namespace tctune::server {

class Service;

// tctune.v1.Tuner over `service`, which must outlive it. It only translates: messages and streams,
// a caller's cancellation into a stop token, and exceptions into status codes.
std::unique_ptr<grpc::Service> make_grpc_service(Service& service);

}  // namespace tctune::server
