#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/lang/program.h"
#include "tctune/v1/debugging.pb.h"
#include "tctune/v1/problem.pb.h"
#include "tuner/debug/evaluator.h"

// How findings are counted and worded.
namespace tctune::debug {

class Listing;

// Unspecified for a finite number.
v1::FindingKind kind_of(double value);

// Such as "0.1", "NaN" and "-inf".
std::string spell(ScalarType type, const Value& value);
// Such as "y(3, 0)", or "total" for a scalar.
std::string spell_element(std::string_view name, std::span<const int64_t> shape, int64_t offset);

// The affected elements of one tensor.
struct Tally {
  int64_t count = 0;
  int64_t first = 0;  // an offset

  void add(int64_t offset) {
    if (count == 0) first = offset;
    ++count;
  }
};

// A tensor as a finding speaks of it. It views the data.
struct NamedTensor {
  std::string name;
  ScalarType type = ScalarType::kFloat32;
  std::vector<int64_t> shape;
  std::string_view data;

  static NamedTensor of(const v1::TensorData& tensor);
  static NamedTensor of(const Listing& listing, const Contents& contents, int tensor);

  // 0 unless its type is a float.
  int64_t real_count() const { return is_float(type) ? element_count(shape) : 0; }
  double at(int64_t offset) const { return real_at(data, type, offset); }
  Tally tally(v1::FindingKind kind) const;
};

// Its message is `lead` and then such as "a NaN in y(3) and 4 more of its 64 elements".
v1::Finding make_finding(v1::FindingKind kind, v1::FindingCause cause, const NamedTensor& tensor,
                         const Tally& tally, std::string_view lead);

// Gives it a statement, and adds that statement's text and the `details` to its message.
void attach(v1::Finding& finding, const v1::SourceStatement& statement,
            const std::vector<std::string>& details = {});

// What an input holds of NaNs and of infinities.
std::vector<v1::Finding> findings_of_input(const NamedTensor& input);

// Such as "from x(3) = -1": the first few of the elements that `node` reads at the evaluator's
// point.
std::string spell_reads(const Listing& listing, Evaluator& evaluator, const lang::Node& node);

// Such as "at i = 3, k = 0".
std::string spell_point(const lang::Statement& statement, std::span<const int64_t> point);

// Puts the place and "error" or "note" before each message. A note that is the failure is dropped.
v1::RunCheck make_verdict(std::optional<v1::Finding> failure, std::vector<v1::Finding> notes);

}  // namespace tctune::debug
