#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/lang/program.h"

// A definition as it was written, with no sizes or inferred types. The parser builds it, resolve()
// says what each name is, and to_source() prints it, so a TC-to-TC pass can work on it directly.
namespace tctune::lang::syntax {

struct Name {
  std::string text;
  int offset = 0;  // in Source::code()
};

enum class Form : uint8_t {
  kInteger,    // `number`
  kReal,       // `number`, a float32
  kCast,       // to `type`
  kOperator,   // `name` on one, two or three operands: "-", "<=", "min", "?"
  kDimension,  // `name`.`number`; resolve() sets `symbol` as for a kRead
  // The parser leaves these two, and resolve() turns them into those below.
  kName,     // `name`
  kApply,    // `name`(operands)
  kSize,     // `symbol` is a position in Definition::sizes
  kIndex,    // in Statement::indices
  kBinding,  // in Statement::clauses
  kRead,     // in Definition::tensors
  kCall,     // of the builtin `name`
};

struct Term {
  Form form = Form::kInteger;
  ScalarType type = ScalarType::kInt32;
  int offset = 0;
  int symbol = 0;
  int depth = 1;
  double number = 0;
  std::string name;
  std::vector<Term> operands;
};

enum class ClauseKind : uint8_t { kRange, kBinding, kExists };

struct Clause {
  ClauseKind kind = ClauseKind::kExists;
  Name name;                // the index or the binding
  std::vector<Term> terms;  // a range's two bounds, or the one expression
  int index = 0;            // set by resolve() for a range: a position in Statement::indices
};

struct Statement {
  Name target;
  std::vector<Name> left;
  Reduction reduction = Reduction::kNone;
  bool resets = false;  // the ! form
  int operator_offset = 0;
  Term value;
  std::vector<Term> equivalent;  // the arguments after <=>
  std::vector<Clause> clauses;

  // Set by resolve().
  int tensor = 0;
  std::vector<Name> indices;  // the left side's, then the others as they first appear
};

struct Declaration {
  Name name;
  std::optional<ScalarType> type;
  // Each is a kInteger or a kName. resolve() makes a kSize of each name that an input declares.
  std::vector<Term> dimensions;
};

struct Definition {
  Name name;
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::vector<Statement> statements;

  // Set by resolve().
  std::vector<std::string> sizes;
  std::vector<std::string> tensors;  // inputs, outputs, then temporaries as they are first written
};

// How tightly an infix operator binds, from 1 for || upwards. 0 for any other text.
int precedence_of(std::string_view spelling);

// Empty for an operation that is not written between its operands.
std::string_view infix_spelling(Operation operation);

// The name that a node other than a read is written as a call to. Empty if there is none.
std::string_view callee_spelling(const Node& node);

// Such as "+=!".
std::string assignment_spelling(Reduction reduction, bool resets);

// TC for a resolved definition, with the names in its tables and no redundant parentheses. It
// leaves out the <=> clauses, which have no effect.
std::string to_source(const Definition& definition);

// The same under names that depend only on the definition's structure.
std::string to_canonical_source(const Definition& definition);

}  // namespace tctune::lang::syntax
