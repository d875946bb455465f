#include "codegen/lang/front_end.h"

#include <fmt/core.h>

#include "codegen/lang/checker.h"
#include "codegen/lang/limits.h"
#include "codegen/lang/parser.h"
#include "codegen/lang/resolver.h"
#include "codegen/lang/signature.h"
#include "proto/digest.h"

namespace tctune::lang {
namespace {

void set_keys(Program& program) {
  program.program_key = sha256_hex(
      fmt::format("canonical form {}\n{}", kCanonicalFormVersion, program.canonical_source));
  std::string identity = fmt::format("{}\nnumerics {}\nsizes", program.program_key,
                                     static_cast<int>(program.numerics));
  for (const Size& size : program.sizes) identity += fmt::format(" {}", size.value);
  program.key = sha256_hex(identity);
}

}  // namespace

Program analyze(const PlainProblem& problem) {
  Source source(problem.filename, problem.source, problem.constants);
  syntax::Definition definition = parse_definition(source, problem.definition);
  resolve(source, definition);
  Program program = check(source, definition, problem.sizes);
  program.name = definition.name.text;
  program.numerics = problem.numerics;
  program.warnings = source.warnings();
  program.canonical_source = syntax::to_canonical_source(definition);
  // The canonical source must be accepted in its turn.
  if (program.canonical_source.size() > kMaxSourceBytes) {
    source.fail(definition.name.offset,
                fmt::format("in canonical form, the source is past the limit "
                            "of {} MiB",
                            kMaxSourceBytes >> 20));
  }
  set_keys(program);
  return program;
}

Program analyze(std::string_view source, const Sizes& sizes) {
  return analyze(PlainProblem{.source = std::string(source), .sizes = sizes});
}

Signature signature_of(const PlainProblem& problem) {
  const Source source(problem.filename, problem.source, problem.constants);
  syntax::Definition definition = parse_definition(source, problem.definition);
  resolve_signature(source, definition);
  return to_signature(definition);
}

}  // namespace tctune::lang
