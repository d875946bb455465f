#pragma once

#include <string>
#include <string_view>

#include "server/operations/route.h"
#include "tctune/v1/service.pb.h"

// Answers that are files to save. Whatever a user wrote stays plain text in them, and in their
// names.
namespace tctune::server {

// NAME-top.csv, with a row for each result.
HttpResponse top_as_csv(std::string_view name, const v1::TopKResponse& top);

// NAME-TRIAL.tar.gz, which unpacks to the bundle's folder NAME-TRIAL.
HttpResponse bundle_as_archive(const v1::FetchKernelResponse& kernel);

}  // namespace tctune::server
