# How fast the service answers from a large database.
tctune_library(tctune_population
  SOURCES population.cc served.cc
  PUBLIC tctune_server tctune_lang tctune_client)
target_compile_options(tctune_population PRIVATE -O1)
add_dependencies(tctune_population tctune tctune-child)

add_executable(service_bench service_bench.cc)
target_link_libraries(service_bench PRIVATE
  tctune_population tctune_health_proto benchmark::benchmark)

# Makes a library for the dashboard's benchmark.
add_executable(tctune-fill fill.cc)
target_link_libraries(tctune-fill PRIVATE tctune_population)
