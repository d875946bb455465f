#pragma once

#include "server/workshop.h"
#include "tctune/v1/library.pb.h"

// What an editor of programs needs: Diagnose and ListExamples, as library.proto describes them.
namespace tctune::server {

v1::DiagnoseResponse diagnose(Workshop& workshop, const v1::DiagnoseRequest& request);

v1::ListExamplesResponse list_examples();

}  // namespace tctune::server
