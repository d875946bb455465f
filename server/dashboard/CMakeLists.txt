# The page is bundled by esbuild from Debian's packages, and embedded with the examples.
find_program(TCTUNE_ESBUILD esbuild REQUIRED)
find_path(TCTUNE_NODE_MODULES chart.js/package.json PATH_SUFFIXES share/nodejs REQUIRED
  DOC "The folder of the packages node-chart.js, node-diff and node-highlight.js")
# Each package that the page imports, since its notice must travel with the bundle.
set(notices)
foreach(package chart.js diff highlight.js)
  find_file(TCTUNE_NOTICE_${package} node-${package}/copyright PATH_SUFFIXES share/doc REQUIRED
    DOC "The licence of ${package}")
  list(APPEND notices ${TCTUNE_NOTICE_${package}})
endforeach()

set(web ${CMAKE_CURRENT_SOURCE_DIR}/web)
set(bundled ${CMAKE_CURRENT_BINARY_DIR}/bundled)
file(GLOB_RECURSE web_sources CONFIGURE_DEPENDS web/*.ts web/*.css web/*.json)
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.tc)
add_custom_command(OUTPUT ${bundled}/main.js ${bundled}/style.css
  COMMAND ${CMAKE_COMMAND} -E env NODE_PATH=${TCTUNE_NODE_MODULES}
    ${TCTUNE_ESBUILD} main.ts style.css --bundle --minify --format=esm --target=es2020
    --log-level=warning --outdir=${bundled}
  WORKING_DIRECTORY ${web}
  DEPENDS ${web_sources} ${notices}
  COMMENT "Bundling the dashboard"
  VERBATIM)

set(assets ${web}/index.html ${web}/icon.svg ${bundled}/main.js ${bundled}/style.css)
list(APPEND examples ${PROJECT_SOURCE_DIR}/examples/suite.json)
add_custom_command(OUTPUT embedded.cc
  COMMAND ${CMAKE_COMMAND} "-DASSETS=${assets}" "-DNOTICES=${notices}" "-DEXAMPLES=${examples}"
    -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/embedded.cc -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${assets} ${notices} ${examples}
  COMMENT "Embedding the dashboard and the examples"
  VERBATIM)
# A library of its own, so that a change to the page compiles one small file.
tctune_library(tctune_embedded SOURCES ${CMAKE_CURRENT_BINARY_DIR}/embedded.cc)
target_compile_options(tctune_embedded PRIVATE -Wno-overlength-strings)

target_sources(tctune_server PRIVATE
  ../roofline.cc api.cc downloads.cc editor.cc json_calls.cc methods.cc pages.cc trial_table.cc)
target_link_libraries(tctune_server PRIVATE tctune_embedded absl::strings)
