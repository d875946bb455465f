# Users' programs link this, so it needs nothing at run time but the C++ library and the driver.
tctune_library(tctune_runtime
  SOURCES arguments.cc bundle.cc context.cc driver.cc kernel.cc manifest.cc module.cc plan.cc
    scratch.cc
  PUBLIC $<BUILD_INTERFACE:tctune_cuda_headers>
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ${CMAKE_DL_LIBS})
target_sources(tctune_runtime PUBLIC FILE_SET HEADERS BASE_DIRS ${PROJECT_SOURCE_DIR}
  FILES bundle.h context.h driver.h error.h kernel.h plan.h ${PROJECT_SOURCE_DIR}/proto/error.h)
