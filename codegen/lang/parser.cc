#include "codegen/lang/parser.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/lang/lexer.h"
#include "codegen/lang/limits.h"
#include "codegen/lang/vocabulary.h"
#include "proto/error.h"

namespace tctune::lang {
namespace {

using syntax::Clause;
using syntax::ClauseKind;
using syntax::Declaration;
using syntax::Definition;
using syntax::Form;
using syntax::Name;
using syntax::Term;

class Parser {
 public:
  explicit Parser(const Source& source) : source_(source), tokens_(tokenize(source)) {}

  std::vector<Definition> parse_file() {
    refuse_placeholders();
    std::vector<Definition> definitions;
    do {
      definitions.push_back(parse_definition());
    } while (peek().kind != TokenKind::kEnd);
    return definitions;
  }

 private:
  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
  }
  const Token& take() { return tokens_[position_++]; }
  bool at(std::string_view text) const { return peek().text == text; }
  bool accept(std::string_view text) {
    if (!at(text)) return false;
    ++position_;
    return true;
  }
  void expect(std::string_view text) {
    if (!accept(text)) fail_expecting(fmt::format("'{}'", text));
  }

  // "{name}" is never valid TC, and would otherwise give a puzzling error.
  void refuse_placeholders() const {
    std::vector<std::string> names;
    int first = 0;
    for (size_t ahead = 0; ahead + 2 < tokens_.size() && names.size() < kMaxWarnings; ++ahead) {
      const Token& word = peek(ahead + 1);
      const std::string_view around =
          source_.code().substr(peek(ahead).offset, word.text.size() + 2);
      if (word.kind != TokenKind::kWord || around.front() != '{' || around.back() != '}') continue;
      if (names.empty()) first = peek(ahead).offset;
      if (std::ranges::find(names, word.text) == names.end()) names.emplace_back(word.text);
    }
    if (names.empty()) return;
    source_.fail(first, fmt::format("no value was given for the template constant{} {}",
                                    names.size() == 1 ? "" : "s", quoted_list(names)));
  }

  // What someone who wrote the next tokens probably meant.
  std::string mend() const {
    const std::string_view before = position_ > 0 ? tokens_[position_ - 1].text : "";
    const std::string_view next = peek(1).text;
    if (at("<") && peek(1).kind == TokenKind::kWord && peek(2).text == ">") {
      return fmt::format(
          "; the placeholder '<{0}>' was not replaced, so write {{{0}}} and give "
          "the template constant '{0}' a value",
          next);
    }
    if (at("[")) return "; subscripts go in parentheses, and a range is written 'k in 0:2'";
    if (at("{") && before == "{")
      return "; braces are doubled only when template constants are given";
    if (at("*") && before == "*") return "; write a power as pow(x, y)";
    if (at("<") && before == "=") return "; the comparison is written '<='";
    if (at("-") && next == "=") return "; to subtract, add the negated value with '+='";
    if (at("/") && next == "=") return "; to divide, multiply by the reciprocal with '*='";
    if ((at("min") || at("max")) && next == "=") return "; there is no space in 'min=' and 'max='";
    if (at("and") || before == "and") return "; write '&&' for 'and', or a comma between clauses";
    if (at("or") || before == "or") return "; write '||' for 'or'";
    if (peek().kind == TokenKind::kWord && is_reserved(peek().text))
      return ", which is a reserved word";
    return "";
  }

  [[noreturn]] void fail_expecting(std::string_view wanted) const {
    const std::string found =
        peek().kind == TokenKind::kEnd ? "the end of the text" : fmt::format("'{}'", peek().text);
    source_.fail(peek().offset, fmt::format("expected {} but found {}{}", wanted, found, mend()));
  }

  void check_count(size_t count, size_t limit, std::string_view what) const {
    if (count < limit) return;
    source_.fail(peek().offset, fmt::format("too many {}; the limit is {}", what, limit));
  }

  Name parse_name(std::string_view wanted) {
    if (peek().kind != TokenKind::kWord || is_reserved(peek().text)) fail_expecting(wanted);
    const Token& token = take();
    return {std::string(token.text), token.offset};
  }

  // "(" [item {"," item}] ")"
  template <typename ParseItem>
  auto parse_list(size_t limit, std::string_view what, ParseItem parse_item) {
    std::vector<decltype(parse_item())> items;
    expect("(");
    if (accept(")")) return items;
    do {
      check_count(items.size(), limit, what);
      items.push_back(parse_item());
    } while (accept(","));
    if (!accept(")")) fail_expecting("',' or ')'");
    return items;
  }

  Definition parse_definition() {
    Definition definition;
    if (!accept("def")) fail_expecting("a definition, which starts with 'def',");
    definition.name = parse_name("the definition's name");
    const auto declaration = [this] { return parse_declaration(); };
    definition.inputs = parse_list(kMaxParameters, "inputs", declaration);
    expect("->");
    if (at("(")) {
      definition.outputs = parse_list(kMaxParameters, "outputs", declaration);
    } else {
      definition.outputs.push_back(parse_declaration());
    }
    expect("{");
    while (!accept("}")) {
      check_count(definition.statements.size(), kMaxStatements, "statements");
      definition.statements.push_back(parse_statement());
    }
    return definition;
  }

  Declaration parse_declaration() {
    Declaration declaration;
    if (peek().kind == TokenKind::kWord &&
        (peek(1).text == "(" || peek(1).kind == TokenKind::kWord)) {
      declaration.type = type_named(peek().text);
      if (!declaration.type) fail_expecting("a type, such as float, half or int32,");
      take();
      if (at("(")) {
        declaration.dimensions = parse_list(kMaxRank, "dimensions for a tensor's rank",
                                            [this] { return parse_dimension(); });
      }
    }
    declaration.name = parse_name("a tensor's name");
    return declaration;
  }

  Term parse_dimension() {
    Term dimension{.offset = peek().offset};
    if (peek().kind == TokenKind::kInteger) {
      dimension.number = take().value;
    } else {
      dimension.form = Form::kName;
      dimension.name = parse_name("a size's name or a positive integer").text;
    }
    if (at(":") || syntax::precedence_of(peek().text) > 0) {
      source_.fail(peek().offset, "a dimension is one name or one number");
    }
    if (dimension.form == Form::kInteger && dimension.number == 0) {
      source_.fail(dimension.offset, "a dimension must be at least 1");
    }
    return dimension;
  }

  Name parse_left_index() {
    const Token& token = peek();
    const bool computed = peek(1).text == "(" || syntax::precedence_of(peek(1).text) > 0;
    if (token.kind == TokenKind::kInteger || at("-") ||
        (token.kind == TokenKind::kWord && computed)) {
      source_.fail(token.offset,
                   "the left side takes only plain index names, so there is no scatter; move the "
                   "offset to the right side, or select with ?: there");
    }
    return parse_name("an index name");
  }

  void parse_assignment(syntax::Statement& statement) {
    statement.operator_offset = peek().offset;
    if (accept("=")) return;
    for (const Reduction reduction :
         {Reduction::kSum, Reduction::kProduct, Reduction::kMinimum, Reduction::kMaximum}) {
      statement.reduction = reduction;
      statement.resets = peek().text.ends_with('!');
      if (accept(syntax::assignment_spelling(reduction, statement.resets))) return;
    }
    fail_expecting("'=' or a reduction such as '+=!'");
  }

  syntax::Statement parse_statement() {
    if (at("and") || at("or")) {
      // Either may name a tensor, but only a left side can follow then.
      if (peek(1).text != "(" && !peek(1).text.ends_with('=') && !peek(1).text.ends_with("=!")) {
        fail_expecting("an operator");
      }
    }
    syntax::Statement statement;
    statement.target = parse_name("a statement or '}'");
    if (at("(")) {
      statement.left = parse_list(kMaxRank, "indices for a tensor's rank",
                                  [this] { return parse_left_index(); });
    }
    parse_assignment(statement);
    statement.value = parse_expression();
    if (accept("<=>")) {
      parse_name("a function's name");
      statement.equivalent = parse_arguments();
    }
    if (accept("where")) {
      do {
        statement.clauses.push_back(parse_clause());
      } while (accept(","));
    }
    return statement;
  }

  Clause parse_clause() {
    Clause clause;
    if (!accept("exists")) {
      clause.name = parse_name("a clause, such as 'k in 0:3',");
      if (accept("in")) {
        clause.kind = ClauseKind::kRange;
        clause.terms.push_back(parse_expression());
        expect(":");
      } else {
        clause.kind = ClauseKind::kBinding;
        if (!accept("=")) fail_expecting("'in' or '='");
      }
    }
    clause.terms.push_back(parse_expression());
    return clause;
  }

  std::vector<Term> parse_arguments() {
    return parse_list(kMaxExpressionTerms, "arguments", [this] { return parse_expression(); });
  }

  void add_operand(Term& term, Term operand) const {
    term.depth = std::max(term.depth, operand.depth + 1);
    if (term.depth > kMaxDepth) {
      source_.fail(term.offset, fmt::format("this expression is deeper than the limit of {} "
                                            "operations; split it across statements",
                                            kMaxDepth));
    }
    term.operands.push_back(std::move(operand));
  }

  static Term term_for(Form form, const Token& token) {
    return {.form = form, .offset = token.offset, .name = std::string(token.text)};
  }

  // An error abandons the parser, so nothing has to undo this on the way out.
  void descend() {
    if (nesting_++ <= kMaxNesting) return;
    source_.fail(peek().offset, fmt::format("nesting is deeper than the limit of {}", kMaxNesting));
  }

  Term parse_expression() {
    descend();
    Term term = parse_infix(1);
    if (at("?")) {
      Term conditional = term_for(Form::kOperator, take());
      add_operand(conditional, std::move(term));
      add_operand(conditional, parse_expression());
      expect(":");
      add_operand(conditional, parse_expression());
      term = std::move(conditional);
    }
    --nesting_;
    return term;
  }

  Term parse_infix(int least_precedence) {
    Term left = parse_prefix();
    while (true) {
      const int precedence = syntax::precedence_of(peek().text);
      if (precedence < least_precedence) return left;
      Term term = term_for(Form::kOperator, take());
      add_operand(term, std::move(left));
      add_operand(term, parse_infix(precedence + 1));
      left = std::move(term);
    }
  }

  Term parse_prefix() {
    if (!at("-") && !at("!")) return parse_primary();
    Term term = term_for(Form::kOperator, take());
    descend();
    add_operand(term, parse_prefix());
    --nesting_;
    return term;
  }

  Term parse_primary() {
    const Token& token = peek();
    if (token.kind == TokenKind::kInteger || token.kind == TokenKind::kReal) {
      const Form form = take().kind == TokenKind::kReal ? Form::kReal : Form::kInteger;
      return {.form = form, .offset = token.offset, .number = token.value};
    }
    if (accept("(")) {
      Term term = parse_expression();
      expect(")");
      return term;
    }
    if (token.kind != TokenKind::kWord) fail_expecting("an expression");
    const bool extremum = at("min") || at("max");
    if (peek(1).text == "(" && (extremum || !is_reserved(token.text) || type_named(token.text))) {
      Term term = term_for(extremum ? Form::kOperator : Form::kApply, take());
      for (Term& argument : parse_arguments()) add_operand(term, std::move(argument));
      if (extremum && term.operands.size() != 2) {
        source_.fail(term.offset, fmt::format("'{0}' takes 2 arguments; to reduce over an index, "
                                              "write the statement with '{0}=!'",
                                              term.name));
      }
      return term;
    }
    parse_name("an expression");
    Term term = term_for(Form::kName, token);
    parse_dimension_number(term);
    return term;
  }

  // The lexer reads the ".1" of "T.1" as a number, which can follow a name in no other way.
  void parse_dimension_number(Term& term) {
    const std::string_view text = peek().text;
    if (!text.starts_with('.') || text.find_first_of("eE") != std::string_view::npos) return;
    term.form = Form::kDimension;
    for (const char digit : take().text.substr(1)) term.number = term.number * 10 + (digit - '0');
  }

  const Source& source_;
  std::vector<Token> tokens_;
  size_t position_ = 0;
  int nesting_ = 0;
};

}  // namespace

Definition parse_definition(const Source& source, std::string_view name) {
  std::vector<Definition> definitions = Parser(source).parse_file();
  std::map<std::string_view, int> offsets;
  std::vector<std::string> names;
  for (const Definition& definition : definitions) {
    const auto [first, is_new] = offsets.emplace(definition.name.text, definition.name.offset);
    if (!is_new) {
      source.fail(definition.name.offset,
                  fmt::format("'{}' is already defined on line {}; rename one of them",
                              first->first, source.line_of(first->second)));
    }
    names.push_back(definition.name.text);
  }
  if (name.empty() && names.size() > 1) {
    throw InputError(fmt::format("{} holds several definitions, so choose one of {}",
                                 source.filename(), quoted_list(names)));
  }
  const auto chosen = name.empty() ? names.begin() : std::ranges::find(names, name);
  if (chosen == names.end()) {
    throw InputError(fmt::format("{} has no definition named '{}'; it holds {}", source.filename(),
                                 name, quoted_list(names)));
  }
  return std::move(definitions[chosen - names.begin()]);
}

}  // namespace tctune::lang
