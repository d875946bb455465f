#include "tuner/measure/exposed.h"

#include "proto/digest.h"

namespace tctune::measure {

lang::Program with_temporaries_exposed(lang::Program program) {
  for (lang::Tensor& tensor : program.tensors) {
    if (tensor.role == lang::Role::kInput) continue;
    if (tensor.role == lang::Role::kTemporary) program.key = sha256_hex(program.key + " exposed");
    tensor.role = lang::Role::kOutput;
    tensor.name += "." + tensor.canonical_name;
  }
  return program;
}

}  // namespace tctune::measure
