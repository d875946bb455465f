#include "server/dashboard/methods.h"

#include "server/access/methods.h"
#include "server/dashboard/editor.h"
#include "server/dashboard/trial_table.h"
#include "server/listings.h"

namespace tctune::server {

void add_dashboard_methods(Methods& methods, Workshop& workshop) {
  methods.unary<v1::SearchLibraryRequest>(
      "tctune.v1.Library/SearchLibrary",
      [&](Call&, const auto& request) { return search_library(workshop, request); });
  methods.unary<v1::GetProblemRequest>(
      "tctune.v1.Library/GetProblem",
      [&](Call&, const auto& request) { return get_problem(workshop, request); });
  methods.unary<v1::TabulateTrialsRequest>(
      "tctune.v1.Library/TabulateTrials",
      [&](Call&, const auto& request) { return tabulate_trials(workshop, request); });
  methods.unary<v1::DiagnoseRequest>("tctune.v1.Library/Diagnose", [&](Call&, const auto& request) {
    return diagnose(workshop, request);
  });
  methods.unary<v1::ListExamplesRequest>("tctune.v1.Library/ListExamples",
                                         [](Call&, const auto&) { return list_examples(); });
}

}  // namespace tctune::server
