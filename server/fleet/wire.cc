#include "server/fleet/wire.h"

#include <fmt/format.h>

#include "codegen/lang/front_end.h"

namespace tctune::server::fleet {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20;

std::string describe(const v1::Versions& versions) {
  return fmt::format("tctune {} (generator {}, canonical form {})", versions.tctune(),
                     versions.generator(), versions.canonical_form());
}

}  // namespace

v1::Versions own_versions() {
  v1::Versions versions;
  versions.set_tctune(TCTUNE_VERSION);
  versions.set_generator(codegen::kGeneratorVersion);
  versions.set_canonical_form(lang::kCanonicalFormVersion);
  return versions;
}

std::string find_incompatibility(const v1::Versions& versions) {
  const std::string theirs = describe(versions);
  const std::string ours = describe(own_versions());
  return theirs == ours ? "" : fmt::format("it is {}, and the server is {}", theirs, ours);
}

void write_piece(const WriteChunk& write, std::string_view piece) {
  v1::WorkerChunk chunk;
  do {
    chunk.mutable_data()->assign(piece.substr(0, kChunkBytes));
    piece.remove_prefix(chunk.data().size());
    chunk.set_remaining(piece.size());
    write(chunk);
  } while (!piece.empty());
}

std::string read_piece(const ReadChunk& read) {
  v1::WorkerChunk chunk;
  read(chunk);
  std::string piece = std::move(*chunk.mutable_data());
  const size_t size = piece.size() + chunk.remaining();
  piece.reserve(size);
  while (chunk.remaining() > 0) {
    read(chunk);
    piece += chunk.data();
    if (piece.size() + chunk.remaining() != size) {
      throw std::runtime_error("the chunks of a piece disagree about its size");
    }
  }
  return piece;
}

void read_message(const ReadChunk& read, google::protobuf::MessageLite& message) {
  if (!message.ParseFromString(read_piece(read))) {
    throw std::runtime_error(fmt::format("a piece is no {}", message.GetTypeName()));
  }
}

void list_tensors(const Tensors& tensors,
                  google::protobuf::RepeatedPtrField<v1::TensorData>& list) {
  for (const v1::TensorData& tensor : tensors) {
    v1::TensorData& listed = *list.Add();
    listed.set_name(tensor.name());
    listed.set_dtype(tensor.dtype());
    *listed.mutable_shape() = tensor.shape();
  }
}

Tensors read_tensors(const ReadChunk& read,
                     const google::protobuf::RepeatedPtrField<v1::TensorData>& list) {
  Tensors tensors(list.begin(), list.end());
  for (v1::TensorData& tensor : tensors) tensor.set_data(read_piece(read));
  return tensors;
}

v1::WorkerTask to_task(const measure::EvaluationRequest& request) {
  v1::WorkerTask task;
  const bool is_full = request.thoroughness == measure::Thoroughness::kFull;
  task.set_kind(is_full ? v1::WorkerTask::KIND_FULL_CHECK : v1::WorkerTask::KIND_TRIAL);
  *task.mutable_problem() = request.problem;
  *task.add_bundles() = request.bundle;
  for (const std::vector<codegen::LaunchResult>& results : request.results) {
    v1::WorkerTask::LaunchResults& launch = *task.add_launches();
    for (const codegen::LaunchResult& result : results) {
      v1::WorkerTask::LaunchResult& sent = *launch.add_results();
      sent.set_buffer(result.buffer);
      sent.set_tensor(result.tensor);
      sent.set_parts(result.parts);
    }
  }
  if (request.incumbent_us) task.set_incumbent_us(*request.incumbent_us);
  return task;
}

measure::EvaluationRequest to_request(const v1::WorkerTask& task) {
  measure::EvaluationRequest request = {.problem = task.problem(), .bundle = task.bundles(0)};
  for (const v1::WorkerTask::LaunchResults& launch : task.launches()) {
    std::vector<codegen::LaunchResult>& results = request.results.emplace_back();
    for (const v1::WorkerTask::LaunchResult& sent : launch.results()) {
      results.push_back({.buffer = sent.buffer(), .tensor = sent.tensor(), .parts = sent.parts()});
    }
  }
  if (task.kind() == v1::WorkerTask::KIND_FULL_CHECK) {
    request.thoroughness = measure::Thoroughness::kFull;
  }
  if (task.has_incumbent_us()) request.incumbent_us = task.incumbent_us();
  return request;
}

v1::WorkerAnswer to_answer(const measure::Evaluation& evaluation) {
  v1::WorkerAnswer answer;
  answer.set_outcome(evaluation.outcome);
  answer.set_reason(evaluation.reason);
  answer.set_presumed(evaluation.presumed);
  *answer.mutable_check() = evaluation.check;
  *answer.mutable_profile() = evaluation.profile;
  answer.mutable_phases()->Assign(evaluation.phases.begin(), evaluation.phases.end());
  return answer;
}

measure::Evaluation to_evaluation(const v1::WorkerAnswer& answer) {
  return {answer.outcome(), answer.reason(),   answer.check(),
          answer.profile(), answer.presumed(), {answer.phases().begin(), answer.phases().end()}};
}

v1::WorkerAnswer to_answer(const measure::Rounds& rounds) {
  v1::WorkerAnswer answer;
  answer.set_outcome(rounds.outcome);
  answer.set_reason(rounds.reason);
  if (rounds.culprit) answer.set_culprit(static_cast<int>(*rounds.culprit));
  for (const measure::Series& series : rounds.series) {
    v1::WorkerAnswer::Series& sent = *answer.add_series();
    *sent.mutable_timing() = series.timing;
    sent.mutable_samples_us()->Assign(series.samples_us.begin(), series.samples_us.end());
  }
  return answer;
}

measure::Rounds to_rounds(const v1::WorkerAnswer& answer) {
  measure::Rounds rounds = {.outcome = answer.outcome(), .reason = answer.reason()};
  if (answer.has_culprit()) rounds.culprit = answer.culprit();
  for (const v1::WorkerAnswer::Series& sent : answer.series()) {
    rounds.series.push_back({sent.timing(), {sent.samples_us().begin(), sent.samples_us().end()}});
  }
  return rounds;
}

std::string_view name_of(v1::WorkerTask::Kind kind) {
  switch (kind) {
    case v1::WorkerTask::KIND_TRIAL:
      return "trial";
    case v1::WorkerTask::KIND_FULL_CHECK:
      return "full check";
    case v1::WorkerTask::KIND_ROUNDS:
      return "rounds";
    case v1::WorkerTask::KIND_RUN:
      return "run";
    case v1::WorkerTask::KIND_PROFILE:
      return "profile";
    case v1::WorkerTask::KIND_COMPILE:
      return "compile";
    default:
      return "unknown";
  }
}

}  // namespace tctune::server::fleet
