#pragma once

#include "client/cli/arguments.h"

// Each command prints its result on standard output and all else on standard error. It reports bad
// input and misses with the exceptions of proto/error.h.
namespace tctune::cli {

// program_commands.cc
ExitStatus inspect(const Arguments& arguments);
ExitStatus compile(const Arguments& arguments);
ExitStatus top(const Arguments& arguments);
ExitStatus fetch(const Arguments& arguments);

// grad_command.cc
ExitStatus grad(const Arguments& arguments);

// onnx_command.cc
ExitStatus import_onnx(const Arguments& arguments);

// job_commands.cc
ExitStatus tune(const Arguments& arguments);
ExitStatus jobs(const Arguments& arguments);
ExitStatus watch(const Arguments& arguments);
ExitStatus cancel(const Arguments& arguments);

// tune_list.cc and fetch_locked.cc, to which tune and fetch hand a list
ExitStatus tune_list(const Arguments& arguments);
ExitStatus fetch_locked(const Arguments& arguments);

// sharing_commands.cc
ExitStatus export_archive(const Arguments& arguments);
ExitStatus import_archive(const Arguments& arguments);
ExitStatus import_options(const Arguments& arguments);

// run_commands.cc
ExitStatus run(const Arguments& arguments);
ExitStatus profile(const Arguments& arguments);

// server_commands.cc
ExitStatus serve(const Arguments& arguments);
ExitStatus doctor(const Arguments& arguments);
ExitStatus workers(const Arguments& arguments);

// dashboard_command.cc
ExitStatus dashboard(const Arguments& arguments);

// worker_command.cc
ExitStatus worker(const Arguments& arguments);

// token_command.cc
ExitStatus token(const Arguments& arguments);

// database_commands.cc
ExitStatus backup(const Arguments& arguments);
ExitStatus prune(const Arguments& arguments);
ExitStatus check(const Arguments& arguments);

}  // namespace tctune::cli
