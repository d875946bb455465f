add_subdirectory(runtime)
add_subdirectory(lang)

tctune_library(tctune_target SOURCES target.cc PUBLIC tctune_proto)
