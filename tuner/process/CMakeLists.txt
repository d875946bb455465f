tctune_library(tctune_process
  SOURCES channel.cc child.cc descriptor.cc memory.cc pool.cc serve.cc task.cc
  PUBLIC tctune_child_proto Threads::Threads)
