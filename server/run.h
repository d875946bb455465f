#pragma once

#include <cstdint>
#include <map>
#include <stop_token>
#include <string>

#include "server/workshop.h"
#include "tctune/v1/service.pb.h"

namespace tctune::server {

// Computes a program's outputs. It never searches.
v1::RunResponse run_program(Workshop& workshop, v1::RunRequest request,
                            const std::stop_token& stop);

// The most bytes of tensors that the run would hold. The inputs' data is not looked at.
int64_t tensor_bytes_of(const v1::RunRequest& request);

// Puts a streamed request together. Each method throws InputError as soon as a part is wrong, so a
// bad header is refused before its data is read.
class RunAssembler {
 public:
  void add(v1::RunStreamRequest part);
  v1::RunRequest finish();

 private:
  void add_header(v1::RunRequest header);
  void add_chunk(const v1::TensorChunk& chunk);

  std::optional<v1::RunRequest> request_;
  std::map<std::string, int> positions_;  // of the inputs, by name
};

}  // namespace tctune::server
