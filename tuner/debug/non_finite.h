#pragma once

#include <optional>
#include <stop_token>
#include <vector>

#include "tuner/debug/evaluator.h"
#include "tuner/debug/findings.h"
#include "tuner/debug/listing.h"

namespace tctune::debug {

// Works out where the NaNs and infinities in what one statement wrote come from.
class NonFiniteValues {
 public:
  // Its arguments must outlive it.
  NonFiniteValues(const Listing& listing, const lang::Statement& statement,
                  const Contents& contents, const std::stop_token& stop);

  // Those that the statement made. Those that it wrote on purpose go to `notes`.
  std::optional<v1::Finding> find(std::vector<v1::Finding>& notes);

  // Computes again an element that is not finite. Whatever the device stored and the host cannot
  // account for was made here.
  Value account_for(int64_t offset);

 private:
  Value reduce(double stored);
  std::vector<std::string> explain(int64_t offset);
  void seek_spoiling_step(int64_t offset, std::vector<std::string>& steps);
  void list_steps(const lang::Node& node, std::vector<std::string>& steps,
                  const lang::Node*& last_step);

  const Listing& listing_;
  const lang::Statement& statement_;
  const NamedTensor written_;
  Evaluator evaluator_;
  std::vector<int> reduction_axes_;
};

}  // namespace tctune::debug
