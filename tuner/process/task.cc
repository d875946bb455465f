#include "tuner/process/task.h"

#include <new>

#include "proto/error.h"
#include "tuner/process/serve.h"

namespace tctune::process {
namespace {

v1::ChildResponse failure(v1::ChildError::Kind kind, const char* message) {
  v1::ChildResponse answer;
  answer.mutable_error()->set_kind(kind);
  answer.mutable_error()->set_message(message);
  return answer;
}

v1::ChildResponse answer_to(const TaskHandler& handler, const std::string& bytes,
                            std::span<const Descriptor> descriptors) {
  try {
    v1::ChildRequest request;
    if (!request.ParseFromString(bytes)) throw InputError("the text given is not valid UTF-8");
    return handler(request, descriptors);
  } catch (const InfeasibleError& error) {
    return failure(v1::ChildError::KIND_INFEASIBLE, error.what());
  } catch (const InputError& error) {
    return failure(v1::ChildError::KIND_INPUT, error.what());
  } catch (const std::bad_alloc&) {
    return failure(v1::ChildError::KIND_UNSPECIFIED, "out of memory");
  } catch (const std::exception& error) {
    return failure(v1::ChildError::KIND_UNSPECIFIED, error.what());
  }
}

}  // namespace

Command child_command(const std::filesystem::path& program, std::string role) {
  return {program.empty() ? program_directory() / "tctune-child" : program, {std::move(role)}};
}

v1::ChildResponse perform(Child& child, const v1::ChildRequest& request,
                          std::span<const int> descriptors, Deadline deadline,
                          const std::stop_token& stop) {
  v1::ChildResponse answer;
  if (!answer.ParseFromString(
          child.call(request.SerializeAsString(), descriptors, deadline, stop))) {
    child.kill();
    throw ChildCrash("gave an answer that cannot be read");
  }
  if (!answer.has_error()) return answer;
  const v1::ChildError& error = answer.error();
  if (error.kind() == v1::ChildError::KIND_INFEASIBLE) throw InfeasibleError(error.message());
  if (error.kind() == v1::ChildError::KIND_INPUT) throw InputError(error.message());
  throw std::runtime_error(error.message());
}

void serve_tasks(const TaskHandler& handler) {
  serve([&](const std::string& request, std::span<const Descriptor> descriptors) {
    return answer_to(handler, request, descriptors).SerializeAsString();
  });
}

}  // namespace tctune::process
