# Writes OUTPUT, which defines what embedded.h declares, from the files in ASSETS and EXAMPLES and
# from the licences in NOTICES.

function(define_files function)
  string(APPEND code "std::span<const EmbeddedFile> ${function}() {\n"
    "  static constexpr EmbeddedFile kFiles[] = {\n")
  foreach(path IN LISTS ARGN)
    cmake_path(GET path FILENAME name)
    file(SHA256 ${path} digest)
    file(SIZE ${path} size)
    file(READ ${path} bytes HEX)
    string(REGEX REPLACE ".." "\\\\x\\0" bytes "${bytes}")
    string(APPEND code "      {\"${name}\", \"${digest}\", {\"${bytes}\", ${size}}},\n")
  endforeach()
  set(code "${code}  };\n  return kFiles;\n}\n\n" PARENT_SCOPE)
endfunction()

cmake_path(REPLACE_FILENAME OUTPUT licenses.txt OUTPUT_VARIABLE licenses)
file(WRITE ${licenses} "The dashboard's script includes the libraries below.\n")
foreach(path IN LISTS NOTICES)
  file(READ ${path} notice)
  file(APPEND ${licenses} "\n========================================\n\n${notice}")
endforeach()

set(code "#include \"server/dashboard/embedded.h\"\n\nnamespace tctune::server {\n\n")
define_files(embedded_assets ${ASSETS} ${licenses})
define_files(embedded_examples ${EXAMPLES})
file(WRITE ${OUTPUT} "${code}}  // namespace tctune::server\n")
