#pragma once

#include "server/workshop.h"
#include "tctune/v1/library.pb.h"

// The calls that list problems and their trials, as library.proto describes them.
namespace tctune::server {

v1::ListProblemsResponse list_problems(Workshop& workshop, const v1::ListProblemsRequest& request);

v1::SearchLibraryResponse search_library(Workshop& workshop,
                                         const v1::SearchLibraryRequest& request);

v1::ProblemSummary get_problem(Workshop& workshop, const v1::GetProblemRequest& request);

v1::ListProblemTrialsResponse list_problem_trials(Workshop& workshop,
                                                  const v1::ListProblemTrialsRequest& request);

}  // namespace tctune::server
