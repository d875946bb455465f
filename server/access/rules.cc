#include "server/access/rules.h"

namespace tctune::server {
namespace {

using enum Role;
using enum Weight;

// Every gRPC method of a server or a worker. `read` uses no device and changes no result, `tune`
// spends the team's devices, and `admin` is trusted with the database. See docs/access.md.
constexpr Rule kRules[] = {
    {"/tctune.v1.Tuner/TopK", kRead},
    // Its handler asks for more when nothing is stored.
    {"/tctune.v1.Tuner/FetchKernel", kRead},
    {"/tctune.v1.Tuner/Inspect", kRead},
    {"/tctune.v1.Tuner/Differentiate", kRead},
    {"/tctune.v1.Tuner/DescribeServer", kRead, kHeavy},
    {"/tctune.v1.Tuner/GetJob", kRead},
    {"/tctune.v1.Tuner/ListJobs", kRead},
    {"/tctune.v1.Tuner/ListTrials", kRead},
    {"/tctune.v1.Tuner/WatchJob", kRead, kWatch},
    {"/tctune.v1.Tuner/Compile", kTune, kHeavy},
    {"/tctune.v1.Tuner/Run", kTune, kHeavy},
    {"/tctune.v1.Tuner/RunStream", kTune, kHeavy},
    {"/tctune.v1.Tuner/StartJob", kTune},
    {"/tctune.v1.Tuner/CancelJob", kTune},

    {"/tctune.v1.Library/PlanJob", kRead},
    {"/tctune.v1.Library/FetchLocked", kRead, kHeavy},
    {"/tctune.v1.Library/ListProblems", kRead},
    {"/tctune.v1.Library/ListProblemTrials", kRead},
    {"/tctune.v1.Library/SearchLibrary", kRead},
    {"/tctune.v1.Library/GetProblem", kRead},
    {"/tctune.v1.Library/TabulateTrials", kRead},
    {"/tctune.v1.Library/Diagnose", kRead},
    {"/tctune.v1.Library/ListExamples", kRead},
    {"/tctune.v1.Library/Export", kRead, kHeavy},
    {"/tctune.v1.Library/LockKernel", kTune, kHeavy},
    {"/tctune.v1.Library/AddSeeds", kTune, kHeavy},
    // An archive's times enter the rankings on its word.
    {"/tctune.v1.Library/Import", kAdmin, kHeavy},

    {"/tctune.v1.Admin/Backup", kAdmin, kHeavy},
    {"/tctune.v1.Admin/Prune", kAdmin, kHeavy},
    {"/tctune.v1.Admin/Check", kAdmin, kHeavy},

    {"/tctune.v1.Fleet/ListWorkers", kRead},
    // A worker runs any binary that it is sent.
    {"/tctune.v1.Worker/DescribeWorker", kAdmin},
    {"/tctune.v1.Worker/Perform", kAdmin},

    // Kubernetes's probes carry no token.
    {"/grpc.health.v1.Health/Check", std::nullopt},
    {"/grpc.health.v1.Health/Watch", kRead, kWatch},
    {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", kRead},
};

}  // namespace

const Rule* find_rule(std::string_view path) {
  for (const Rule& rule : kRules) {
    if (rule.path == path) return &rule;
  }
  return nullptr;
}

}  // namespace tctune::server
