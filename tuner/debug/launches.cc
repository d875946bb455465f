#include "tuner/debug/launches.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "tuner/debug/findings.h"

namespace tctune::debug {
namespace {

constexpr char kUnwritten = '\xff';

std::string_view bytes_at(const NamedTensor& tensor, std::string_view data, int64_t offset) {
  return data.substr(offset * byte_size(tensor.type), byte_size(tensor.type));
}

// As a float, it is a NaN that no arithmetic gives.
bool is_unwritten(const NamedTensor& tensor, int64_t offset) {
  return bytes_at(tensor, tensor.data, offset).find_first_not_of(kUnwritten) == std::string::npos;
}

// Of the elements that have been written and, if `before` is given, that differ from it.
std::map<v1::FindingKind, Tally> tally_written(const NamedTensor& tensor,
                                               std::string_view before = {}) {
  std::map<v1::FindingKind, Tally> tallies;
  for (int64_t offset = 0, count = tensor.real_count(); offset < count; ++offset) {
    const double value = tensor.at(offset);
    if (std::isfinite(value) || is_unwritten(tensor, offset)) continue;
    if (before.empty() ||
        bytes_at(tensor, before, offset) != bytes_at(tensor, tensor.data, offset)) {
      tallies[kind_of(value)].add(offset);
    }
  }
  return tallies;
}

class LaunchChecker {
 public:
  LaunchChecker(const v1::Manifest& manifest, const Tensors& inputs, bool keep_intermediates)
      : manifest_(manifest), keep_intermediates_(keep_intermediates) {
    for (const v1::TensorData& input : inputs) {
      for (v1::Finding& finding : findings_of_input(NamedTensor::of(input))) {
        held_[input.name()].insert(finding.kind());
        notes_.push_back(std::move(finding));
      }
    }
  }

  bool has_failed() const { return made_nan_.has_value(); }

  void follow(int launch, Tensors buffers) {
    std::set<v1::FindingKind> given;
    for (const v1::Argument& argument : manifest_.launches(launch).args()) {
      const std::set<v1::FindingKind>& kinds = held_[argument.tensor()];
      given.insert(kinds.begin(), kinds.end());
    }
    for (v1::TensorData& buffer : buffers) {
      const auto [entry, is_new] = buffers_.try_emplace(buffer.name());
      if (is_new) entry->second.mutable_data()->assign(buffer.data().size(), kUnwritten);
      const bool is_changed = entry->second.data() != buffer.data();
      if (is_changed) judge(launch, NamedTensor::of(buffer), entry->second.data(), given);
      if (is_changed && keep_intermediates_) versions_.push_back(buffer);
      entry->second = std::move(buffer);
    }
  }

  LaunchReport finish() {
    std::optional<v1::Finding> failure = made_nan_ ? made_nan_ : judge_outputs();
    return {make_verdict(std::move(failure), std::move(notes_)), name_versions()};
  }

 private:
  void judge(int launch, const NamedTensor& buffer, std::string_view before,
             const std::set<v1::FindingKind>& given) {
    for (const auto& [kind, tally] : tally_written(buffer, before)) {
      if (made_nan_ || given.contains(kind)) continue;
      v1::Finding finding = make_finding(
          kind, v1::FINDING_CAUSE_KERNEL, buffer, tally,
          fmt::format("launch {} ({}) writes", launch + 1, manifest_.launches(launch).kernel()));
      finding.set_launch(launch);
      if (kind == v1::FINDING_KIND_NAN) {
        made_nan_ = std::move(finding);
      } else {
        notes_.push_back(std::move(finding));
      }
    }
    std::set<v1::FindingKind>& held = held_[buffer.name];
    held.clear();
    for (const auto& [kind, tally] : tally_written(buffer)) held.insert(kind);
  }

  std::optional<v1::Finding> judge_outputs() {
    std::set<v1::FindingKind> held;
    for (const v1::PlanTensor& tensor : manifest_.tensors()) {
      if (tensor.role() != "output") continue;
      held.insert(held_[tensor.name()].begin(), held_[tensor.name()].end());
      const NamedTensor output = NamedTensor::of(buffers_.at(tensor.name()));
      Tally gaps;
      for (int64_t offset = 0, count = output.real_count(); offset < count; ++offset) {
        if (is_unwritten(output, offset)) gaps.add(offset);
      }
      if (gaps.count == 0) continue;
      return make_finding(v1::FINDING_KIND_UNWRITTEN, v1::FINDING_CAUSE_KERNEL, output, gaps,
                          "no launch writes");
    }
    for (const v1::Finding& note : notes_) {
      // Inputs are taken to mean their infinities.
      const bool counts = note.kind() == v1::FINDING_KIND_NAN || note.has_launch();
      if (counts && held.contains(note.kind())) return note;
    }
    return std::nullopt;
  }

  // A manifest's names can be any text, so a version's may be taken.
  Tensors name_versions() {
    std::map<std::string, int> writes;
    for (const v1::TensorData& version : versions_) ++writes[version.name()];
    std::set<std::string> taken;
    std::set<std::string> outputs;
    for (const v1::PlanTensor& tensor : manifest_.tensors()) {
      taken.insert(tensor.name());
      if (tensor.role() == "output") outputs.insert(tensor.name());
    }
    std::map<std::string, int> so_far;
    Tensors named;
    for (v1::TensorData& version : versions_) {
      const int number = ++so_far[version.name()];
      if (number < writes[version.name()]) {
        std::string name = fmt::format("{}.{}", version.name(), number);
        while (!taken.insert(name).second) name += '_';
        version.set_name(name);
      }
      if (!outputs.contains(version.name())) named.push_back(std::move(version));
    }
    return named;
  }

  const v1::Manifest& manifest_;
  const bool keep_intermediates_;
  std::map<std::string, v1::TensorData> buffers_;          // as the latest launch left them
  std::map<std::string, std::set<v1::FindingKind>> held_;  // by those, and by the inputs
  Tensors versions_;
  std::vector<v1::Finding> notes_;
  std::optional<v1::Finding> made_nan_;
};

}  // namespace

LaunchReport check_launches(const v1::Bundle& bundle, const Tensors& inputs, const RunBundle& run,
                            bool keep_intermediates) {
  const v1::Manifest& manifest = bundle.manifest();
  v1::Bundle start = bundle;
  start.mutable_manifest()->clear_launches();
  for (v1::PlanTensor& tensor : *start.mutable_manifest()->mutable_tensors()) {
    if (tensor.role() == "scratch") tensor.set_role("output");
  }
  LaunchChecker checker(manifest, inputs, keep_intermediates);
  for (int launch = 0; launch < manifest.launches_size(); ++launch) {
    if (checker.has_failed() && !keep_intermediates) break;
    *start.mutable_manifest()->add_launches() = manifest.launches(launch);
    checker.follow(launch, run(start));
  }
  return checker.finish();
}

std::optional<v1::Finding> find_unexpected(const v1::TensorData& output,
                                           std::string_view expected) {
  const NamedTensor tensor = NamedTensor::of(output);
  std::map<v1::FindingKind, Tally> tallies;
  for (int64_t offset = 0, count = tensor.real_count(); offset < count; ++offset) {
    const double value = tensor.at(offset);
    if (std::isfinite(value)) continue;
    const double wanted = real_at(expected, tensor.type, offset);
    if (!std::isnan(wanted) && wanted != value) tallies[kind_of(value)].add(offset);
  }
  if (tallies.empty()) return std::nullopt;
  const auto& [kind, tally] = *tallies.begin();
  return make_verdict(
             make_finding(kind, v1::FINDING_CAUSE_KERNEL, tensor, tally, "the kernels leave"), {})
      .failure();
}

}  // namespace tctune::debug
