# What a checked run makes of the tensors that a device has computed.
tctune_library(tctune_debug
  SOURCES evaluator.cc findings.cc launches.cc listing.cc non_finite.cc statements.cc subscripts.cc
  PUBLIC tctune_lang tctune_proto
  PRIVATE tctune_builtins)
target_compile_options(tctune_debug PRIVATE -O1)
