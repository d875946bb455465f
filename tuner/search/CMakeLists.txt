# The strategies know only points and times.
tctune_library(tctune_strategy
  SOURCES exploration.cc genetic_strategy.cc random_strategy.cc strategy.cc)

tctune_library(tctune_search
  SOURCES mappings.cc pipeline.cc tuning_loop.cc
  PUBLIC tctune_proto tctune_strategy
  PRIVATE tctune_codegen Threads::Threads)
