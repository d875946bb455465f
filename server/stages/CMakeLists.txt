target_sources(tctune_server PRIVATE
  allocation.cc excerpt.cc stage_ledger.cc staged_program.cc staged_tuning.cc)
