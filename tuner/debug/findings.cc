#include "tuner/debug/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tuner/debug/listing.h"

namespace tctune::debug {
namespace {

constexpr size_t kMostReads = 8;

std::vector<int64_t> index_of(std::span<const int64_t> shape, int64_t offset) {
  std::vector<int64_t> index(shape.size());
  for (size_t axis = shape.size(); axis > 0; --axis) {
    index[axis - 1] = offset % shape[axis - 1];
    offset /= shape[axis - 1];
  }
  return index;
}

void list_reads(const Listing& listing, Evaluator& evaluator, const lang::Node& node,
                std::vector<std::string>& reads) {
  if (reads.size() > kMostReads) return;
  if (node.operation == lang::Operation::kSelect) {
    return list_reads(listing, evaluator, evaluator.chosen(node), reads);
  }
  if (node.operation != lang::Operation::kRead) {
    for (const auto& operand : node.operands) list_reads(listing, evaluator, *operand, reads);
    return;
  }
  const Value value = evaluator.evaluate(node);
  const auto [tensor, offset] = value.source;
  const std::string text = fmt::format(
      "{}{} = {}", listing.is_result(tensor) ? "" : "the reduction for ",
      spell_element(listing.name_of(tensor), listing.program().tensors[tensor].shape, offset),
      spell(node.type, value));
  if (std::ranges::find(reads, text) == reads.end()) reads.push_back(text);
}

void label(v1::Finding& finding, std::string_view severity) {
  const v1::SourceStatement& statement = finding.statement();
  const std::string place =
      finding.has_statement() ? fmt::format("{}:{}: ", statement.filename(), statement.line()) : "";
  finding.set_message(fmt::format("{}{}: {}", place, severity, finding.message()));
}

}  // namespace

v1::FindingKind kind_of(double value) {
  if (std::isfinite(value)) return v1::FINDING_KIND_UNSPECIFIED;
  return std::isnan(value) ? v1::FINDING_KIND_NAN : v1::FINDING_KIND_INFINITY;
}

std::string spell(ScalarType type, const Value& value) {
  if (type == ScalarType::kUInt64) return fmt::to_string(static_cast<uint64_t>(value.integer));
  if (!is_float(type)) return fmt::to_string(value.integer);
  if (std::isnan(value.real)) return "NaN";
  return type == ScalarType::kFloat64 ? fmt::to_string(value.real)
                                      : fmt::to_string(static_cast<float>(value.real));
}

std::string spell_element(std::string_view name, std::span<const int64_t> shape, int64_t offset) {
  if (shape.empty()) return std::string(name);
  return fmt::format("{}({})", name, fmt::join(index_of(shape, offset), ", "));
}

NamedTensor NamedTensor::of(const v1::TensorData& tensor) {
  return {tensor.name(),
          parse_dtype(tensor.dtype()).value_or(ScalarType::kUInt8),
          {tensor.shape().begin(), tensor.shape().end()},
          tensor.data()};
}

NamedTensor NamedTensor::of(const Listing& listing, const Contents& contents, int tensor) {
  const lang::Tensor& declared = listing.program().tensors[tensor];
  return {listing.name_of(tensor), declared.type, declared.shape, contents[tensor]};
}

Tally NamedTensor::tally(v1::FindingKind kind) const {
  Tally found;
  for (int64_t offset = 0, count = real_count(); offset < count; ++offset) {
    if (kind_of(at(offset)) == kind) found.add(offset);
  }
  return found;
}

v1::Finding make_finding(v1::FindingKind kind, v1::FindingCause cause, const NamedTensor& tensor,
                         const Tally& tally, std::string_view lead) {
  v1::Finding finding;
  finding.set_kind(kind);
  finding.set_cause(cause);
  finding.set_tensor(tensor.name);
  const std::vector<int64_t> index = index_of(tensor.shape, tally.first);
  finding.mutable_index()->Assign(index.begin(), index.end());
  finding.set_count(tally.count);
  std::string what;
  if (kind == v1::FINDING_KIND_NAN) what = "a NaN in ";
  if (kind == v1::FINDING_KIND_INFINITY) {
    what = tensor.at(tally.first) < 0 ? "-infinity in " : "infinity in ";
  }
  const std::string more = tally.count == 1
                               ? ""
                               : fmt::format(" and {} more of its {} elements", tally.count - 1,
                                             element_count(tensor.shape));
  finding.set_message(fmt::format("{} {}{}{}", lead, what,
                                  spell_element(tensor.name, tensor.shape, tally.first), more));
  return finding;
}

void attach(v1::Finding& finding, const v1::SourceStatement& statement,
            const std::vector<std::string>& details) {
  *finding.mutable_statement() = statement;
  std::string& message = *finding.mutable_message();
  message.append("\n    ").append(statement.text());
  for (const std::string& detail : details) {
    if (!detail.empty()) message.append("\n  ").append(detail);
  }
}

std::vector<v1::Finding> findings_of_input(const NamedTensor& input) {
  std::vector<v1::Finding> findings;
  for (const v1::FindingKind kind : {v1::FINDING_KIND_NAN, v1::FINDING_KIND_INFINITY}) {
    const Tally tally = input.tally(kind);
    if (tally.count == 0) continue;
    findings.push_back(make_finding(kind, v1::FINDING_CAUSE_INPUT, input, tally,
                                    fmt::format("the input {} holds", input.name)));
  }
  return findings;
}

std::string spell_reads(const Listing& listing, Evaluator& evaluator, const lang::Node& node) {
  std::vector<std::string> reads;
  list_reads(listing, evaluator, node, reads);
  if (reads.size() > kMostReads) reads.back() = "...";
  return reads.empty() ? "" : fmt::format("from {}", fmt::join(reads, ", "));
}

std::string spell_point(const lang::Statement& statement, std::span<const int64_t> point) {
  std::vector<std::string> indices;
  indices.reserve(point.size());
  for (size_t axis = 0; axis < point.size(); ++axis) {
    indices.push_back(fmt::format("{} = {}", statement.axes[axis].name, point[axis]));
  }
  return indices.empty() ? "" : fmt::format("at {}", fmt::join(indices, ", "));
}

v1::RunCheck make_verdict(std::optional<v1::Finding> failure, std::vector<v1::Finding> notes) {
  v1::RunCheck verdict;
  verdict.set_passed(!failure);
  for (v1::Finding& note : notes) {
    if (failure && note.cause() == failure->cause() && note.kind() == failure->kind() &&
        note.tensor() == failure->tensor() && note.launch() == failure->launch()) {
      continue;
    }
    label(note, "note");
    *verdict.add_notes() = std::move(note);
  }
  if (failure) {
    label(*failure, "error");
    *verdict.mutable_failure() = *std::move(failure);
  }
  return verdict;
}

}  // namespace tctune::debug
