#pragma once

namespace tctune::server {

class RunningJob;
struct StagedProgram;

// Spends a job's budget on its program's stages, each alone, and tries their winners together as
// trials of the whole program. Then it checks and ranks the best of those. Throws as run_job does.
void tune_by_stages(RunningJob& job, const StagedProgram& staged);

}  // namespace tctune::server
