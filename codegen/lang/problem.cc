// The only part of the front end that knows Protobuf.
#include "codegen/lang/front_end.h"
#include "tctune/v1/problem.pb.h"

namespace tctune::lang {
namespace {

Numerics to_numerics(v1::Numerics numerics) {
  switch (numerics) {
    case v1::NUMERICS_UNSPECIFIED:
    case v1::NUMERICS_STRICT:
      return Numerics::kStrict;
    case v1::NUMERICS_TF32:
      return Numerics::kTf32;
    case v1::NUMERICS_FAST:
      return Numerics::kFast;
    default:
      throw InputError("unknown numerics " + std::to_string(numerics) +
                       "; the modes are strict, tf32 and fast");
  }
}

}  // namespace

PlainProblem to_plain(const v1::Problem& problem) {
  return {.source = problem.source(),
          .sizes = {problem.sizes().begin(), problem.sizes().end()},
          .filename = problem.filename(),
          .definition = problem.definition(),
          .constants = {problem.constants().begin(), problem.constants().end()},
          .numerics = to_numerics(problem.numerics())};
}

Program analyze(const v1::Problem& problem) { return analyze(to_plain(problem)); }

Signature signature_of(const v1::Problem& problem) { return signature_of(to_plain(problem)); }

}  // namespace tctune::lang
