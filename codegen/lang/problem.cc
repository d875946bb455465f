// The only part of the front end that knows Protobuf.
#include <algorithm>
#include <mutex>

#include "codegen/lang/front_end.h"
#include "codegen/lang/gradient/gradient.h"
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

// Reading a source takes some 40 times its size in memory. Long ones take turns, so that many
// requests at once cannot fill a server.
std::unique_lock<std::mutex> wait_for_turn(const v1::Problem& problem) {
  constexpr size_t kLongSource = 256 << 10;
  static std::mutex turn;
  size_t longest_constant = 0;
  for (const auto& entry : problem.constants()) {
    longest_constant = std::max(longest_constant, entry.second.size());
  }
  const size_t most_placeholders = std::ranges::count(problem.source(), '{');
  const bool is_long = problem.source().size() + most_placeholders * longest_constant > kLongSource;
  return is_long ? std::unique_lock(turn) : std::unique_lock<std::mutex>();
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

Program analyze(const v1::Problem& problem) {
  const auto turn = wait_for_turn(problem);
  return analyze(to_plain(problem));
}

Signature signature_of(const v1::Problem& problem) {
  const auto turn = wait_for_turn(problem);
  return signature_of(to_plain(problem));
}

Gradient differentiate(const v1::Problem& problem, const GradientOptions& options) {
  const auto turn = wait_for_turn(problem);
  return differentiate(to_plain(problem), options);
}

}  // namespace tctune::lang
