# Test inputs and comparison, for processes that should not load Halide.
tctune_library(tctune_check
  SOURCES compare.cc input_needs.cc inputs.cc statement_form.cc structure.cc
  PUBLIC tctune_basics)

tctune_library(tctune_builtins SOURCES builtins.cc PRIVATE Boost::headers)

tctune_library(tctune_reference
  SOURCES arithmetic.cc contraction.cc error_bounds.cc loop_nest.cc reductions.cc
    reference.cc translate.cc
  PUBLIC tctune_builtins tctune_check
  PRIVATE Halide::Halide
  PRECOMPILE <Halide.h>)
# These only build expressions for Halide to compile, so optimising them only slows the build.
target_compile_options(tctune_reference PRIVATE -O0)
