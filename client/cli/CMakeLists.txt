# What turns typed words into values and values into text. It needs no service, so it tests alone.
tctune_library(tctune_cli_text
  SOURCES format.cc values.cc
  PUBLIC tctune_proto
  PRIVATE absl::strings absl::time)
