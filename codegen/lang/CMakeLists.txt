tctune_library(tctune_lang
  SOURCES arithmetic_check.cc assignment.cc builder.cc checker.cc costs.cc encoding.cc front_end.cc
    guards.cc intervals.cc lexer.cc parser.cc printer.cc problem.cc ranges.cc renumber.cc
    resolver.cc scalars.cc scope.cc signature.cc solver.cc source.cc structure.cc syntax.cc
    typing.cc vocabulary.cc
  PUBLIC tctune_basics
  PRIVATE tctune_proto
  PRECOMPILE <algorithm> <map> <memory> <set> <string> <vector> <fmt/format.h>)
add_subdirectory(gradient)
# The front end is never the slow part of a request, so it is built for compile time.
target_compile_options(tctune_lang PRIVATE -O1)
