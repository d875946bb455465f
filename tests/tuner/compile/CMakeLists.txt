tctune_test(compile_test
  SOURCES compiler_test.cc
  LIBRARIES tctune_compile tctune_nvrtc
  DEPENDS tctune-child)
