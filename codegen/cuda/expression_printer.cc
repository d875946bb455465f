#include "codegen/cuda/expression_printer.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <limits>
#include <map>

#include "codegen/schedule/stage.h"

namespace tctune::codegen {
namespace {

using ir::Expression;
using ir::Op;

// How tightly a piece of C++ binds, loosest first.
enum Precedence : uint8_t { kAny, kOr, kAnd, kComparison, kSum, kProduct, kUnary, kAtom };

struct Text {
  std::string code;
  Precedence precedence = kAtom;

  std::string at(Precedence needed) const { return precedence >= needed ? code : "(" + code + ")"; }
};

Text infix(const Text& left, const char* symbol, const Text& right, Precedence precedence) {
  const auto tighter = static_cast<Precedence>(precedence + 1);
  return {fmt::format("{} {} {}", left.at(precedence == kComparison ? tighter : precedence), symbol,
                      right.at(tighter)),
          precedence};
}

Text converted(ScalarType type, const Text& value) {
  return {fmt::format("({}){}", cuda_type(type), value.at(kUnary)), kUnary};
}

Text signed_text(std::string code) {
  const Precedence precedence = code[0] == '-' ? kSum : kAtom;
  return {std::move(code), precedence};
}

Text real_literal(ScalarType type, double value) {
  const auto narrow = static_cast<float>(value);
  if (is_half_precision(type)) {
    const uint16_t bits = type == ScalarType::kFloat16 ? to_float16(narrow) : to_bfloat16(narrow);
    return converted(type, {fmt::format("{:#x}", bits)});
  }
  const bool is_double = type == ScalarType::kFloat64;
  if (!std::isfinite(value)) {
    const Text special = {fmt::format("__uint_as_float({:#x})", std::bit_cast<uint32_t>(narrow))};
    return is_double ? converted(type, special) : special;
  }
  // The shortest text that reads back as the same number.
  std::string code = is_double ? fmt::format("{}", value) : fmt::format("{}", narrow);
  if (code.find_first_of(".e") == std::string::npos) code += ".0";
  return signed_text(is_double ? code : code + "f");
}

Text literal(const ir::Node& node) {
  if (is_float(node.type)) return real_literal(node.type, node.real);
  const int64_t value = node.integer;
  switch (node.type) {
    case ScalarType::kBool:
      return {value != 0 ? "true" : "false"};
    case ScalarType::kInt32:
      return signed_text(value == std::numeric_limits<int32_t>::min() ? "-2147483647 - 1"
                                                                      : std::to_string(value));
    case ScalarType::kInt64:
      return signed_text(value == std::numeric_limits<int64_t>::min() ? "-9223372036854775807LL - 1"
                                                                      : fmt::format("{}LL", value));
    case ScalarType::kUInt32:
      return {fmt::format("{:#x}u", value)};
    case ScalarType::kUInt64:
      return {fmt::format("{}ULL", static_cast<uint64_t>(value))};
    default:
      return converted(node.type, signed_text(std::to_string(value)));
  }
}

class ExpressionPrinter {
 public:
  explicit ExpressionPrinter(DeviceFunctions& functions) : functions_(functions) {}

  Text print(const Expression& expression) {
    const ir::Node& node = *expression;
    switch (node.op) {
      case Op::kConstant:
        return literal(node);
      case Op::kVariable:
        // The built-in ids are unsigned, which would keep the compiler from folding offsets.
        return node.name.find('.') == std::string::npos ? Text{node.name}
                                                        : converted(node.type, {node.name});
      case Op::kLoad: {
        if (node.operands.size() == 1 && node.operands[0]->op == Op::kDisplaced)
          return displaced(node);
        std::string code = node.buffer->name;
        for (const Expression& subscript : node.operands) code += "[" + print(subscript).code + "]";
        return {code};
      }
      case Op::kIsNegative:
        return sign_test(node.operands[0]);
      default:
        return node.is_index ? index(node) : value(node);
    }
  }

 private:
  Text displaced(const ir::Node& load) {
    const ir::Node& subscript = *load.operands[0];
    const std::string& name = load.buffer->name;
    const std::string base = print(subscript.operands[0]).code;
    const std::string pointer =
        subscript.integer != 0 ? fmt::format("{}({}, {})", functions_.use("past_bytes"), name, base)
                               : fmt::format("(&{}[{}])", name, base);
    return {fmt::format("{}[{}]", pointer, print(subscript.operands[1]).code)};
  }

  Text call(const std::string& name, const std::vector<Text>& arguments) {
    std::string code;
    for (const Text& argument : arguments) code += (code.empty() ? "" : ", ") + argument.code;
    return {name + "(" + code + ")"};
  }

  Text typed_call(const char* name, ScalarType type, const std::vector<Text>& arguments) {
    return call(fmt::format("{}<{}>", functions_.use(name), cuda_type(type)), arguments);
  }

  Text terms(const ir::Node& sum, int64_t sign) {
    Text total;
    for (size_t position = 0; position < sum.operands.size(); ++position) {
      const int64_t coefficient = sum.coefficients[position] * sign;
      Text term = print(sum.operands[position]);
      if (sum.operands[position]->type != sum.type) term = converted(sum.type, term);
      if (std::abs(coefficient) != 1) {
        term = infix(term, "*", {std::to_string(std::abs(coefficient))}, kProduct);
      }
      if (position > 0) {
        total = infix(total, coefficient < 0 ? "-" : "+", term, kSum);
      } else {
        total = coefficient < 0 ? Text{"-" + term.at(kAtom), kUnary} : term;
      }
    }
    return total;
  }

  Text sign_test(const Expression& index) {
    if (index->op != Op::kSum) return infix(print(index), "<", {"0"}, kComparison);
    // A lower bound reads better negated, unless that could pass the end of int.
    if (index->coefficients[0] > 0 ||
        index->integer - index->range.lowest > std::numeric_limits<int32_t>::max()) {
      return infix(terms(*index, 1), "<", print(-index->integer), kComparison);
    }
    return infix(terms(*index, -1), ">=", print(index->integer + 1), kComparison);
  }

  // The operand is never negative, so the cheaper unsigned forms are exact.
  Text division(const ir::Node& node) {
    const Expression& operand = node.operands[0];
    const bool is_quotient = node.op == Op::kQuotient;
    const auto divisor = static_cast<uint64_t>(node.integer);
    if (std::has_single_bit(divisor)) {
      const Text result = {
          fmt::format("{} {} {}", print(operand).at(kUnary), is_quotient ? ">>" : "&",
                      is_quotient ? std::countr_zero(divisor) : divisor - 1),
          kAny};
      return operand->type == node.type ? result : converted(node.type, result);
    }
    const ScalarType as_unsigned =
        operand->type == ScalarType::kInt32 ? ScalarType::kUInt32 : ScalarType::kUInt64;
    return converted(node.type,
                     infix(converted(as_unsigned, print(operand)), is_quotient ? "/" : "%",
                           {std::to_string(divisor)}, kProduct));
  }

  Text index(const ir::Node& node) {
    const ir::Expressions& operands = node.operands;
    switch (node.op) {
      case Op::kSum:
        if (node.integer == 0) return terms(node, 1);
        return infix(terms(node, 1), node.integer < 0 ? "-" : "+",
                     {std::to_string(std::abs(node.integer))}, kSum);
      case Op::kQuotient:
      case Op::kModulo:
        return division(node);
      case Op::kXor:
        return {print(operands[0]).at(kUnary) + " ^ " + print(operands[1]).at(kUnary), kAny};
      case Op::kClamp:
        return call(functions_.use("clamp_index"), {print(operands[0]), print(node.integer)});
      default: {
        const ScalarType wider = std::max(operands[0]->type, operands[1]->type);
        const Text result = typed_call(node.op == Op::kLeast ? "smaller" : "larger", wider,
                                       {print(operands[0]), print(operands[1])});
        return wider == node.type ? result : converted(node.type, result);
      }
    }
  }

  Text cast(ScalarType to, ScalarType from, Text value) {
    if (is_half_precision(from)) {
      value = call(functions_.use(fmt::format("from_{}", dtype_name(from))), {value});
      from = ScalarType::kFloat32;
    }
    if (to == from) return value;
    if (is_half_precision(to)) {
      // Rounding twice could land on the wrong side of a tie.
      if (from != ScalarType::kFloat32 && byte_size(from) > 2) {
        value = call(functions_.use("round_to_odd"), {value});
      }
      return call(functions_.use(fmt::format("to_{}", dtype_name(to))), {value});
    }
    if (to == ScalarType::kBool) return infix(value, "!=", {"0"}, kComparison);
    if (is_float(to) || !is_float(from)) return converted(to, value);
    return typed_call("truncate_to", to,
                      {value, print(identity_of(lang::Reduction::kMaximum, to)),
                       print(identity_of(lang::Reduction::kMinimum, to))});
  }

  Text arithmetic(const ir::Node& node, const std::vector<Text>& operands) {
    struct Spelling {
      const char* on_floats;
      Precedence precedence;  // kAtom for a function
      const char* on_integers;
    };
    static const std::map<Op, Spelling> kSpellings = {
        {Op::kAdd, {"+", kSum, "wrapping_add"}},
        {Op::kSubtract, {"-", kSum, "wrapping_subtract"}},
        {Op::kMultiply, {"*", kProduct, "wrapping_multiply"}},
        {Op::kDivide, {"/", kProduct, "integer_divide"}},
        {Op::kRemainder, {"fmod", kAtom, "integer_remainder"}},
        {Op::kMinimum, {"fmin", kAtom, "smaller"}},
        {Op::kMaximum, {"fmax", kAtom, "larger"}}};
    if (!node.name.empty()) return call(node.name, operands);  // an intrinsic that rounds
    const Spelling& spelling = kSpellings.at(node.op);
    if (!is_float(node.type)) return typed_call(spelling.on_integers, node.type, operands);
    if (spelling.precedence == kAtom) return builtin(spelling.on_floats, node.type, operands);
    return infix(operands[0], spelling.on_floats, operands[1], spelling.precedence);
  }

  Text builtin(const std::string& name, ScalarType type, const std::vector<Text>& operands) {
    if (name == "fdivide") return infix(operands[0], "/", operands[1], kProduct);
    if (name == "signed_pow") return call(functions_.use(name), operands);
    return call(type == ScalarType::kFloat32 ? name + "f" : name, operands);
  }

  Text value(const ir::Node& node) {
    std::vector<Text> operands;
    operands.reserve(node.operands.size());
    for (const Expression& operand : node.operands) operands.push_back(print(operand));
    switch (node.op) {
      case Op::kCast:
        return cast(node.type, node.operands[0]->type, operands[0]);
      case Op::kNegate:
        if (is_float(node.type)) return {"-" + operands[0].at(kAtom), kUnary};
        return typed_call("wrapping_subtract", node.type, {{"0"}, operands[0]});
      case Op::kLess:
        return infix(operands[0], "<", operands[1], kComparison);
      case Op::kLessOrEqual:
        return infix(operands[0], "<=", operands[1], kComparison);
      case Op::kEqual:
        return infix(operands[0], "==", operands[1], kComparison);
      case Op::kNotEqual:
        return infix(operands[0], "!=", operands[1], kComparison);
      case Op::kNot:
        return {"!" + operands[0].at(kUnary), kUnary};
      case Op::kAnd:
        return infix(operands[0], "&&", operands[1], kAnd);
      case Op::kOr:
        return infix(operands[0], "||", operands[1], kOr);
      case Op::kSelect:
        return {
            fmt::format("{} ? {} : {}", operands[0].at(kOr), operands[1].at(kOr), operands[2].code),
            kAny};
      case Op::kCall:
        return builtin(node.name, node.type, operands);
      case Op::kShuffle:
        return call("__shfl_xor_sync", {operands[2], operands[0], operands[1]});
      case Op::kOpaque:
        return call(functions_.use("opaque"), operands);
      case Op::kToTf32:
        return call(functions_.use("to_tf32"), operands);
      default:
        return arithmetic(node, operands);
    }
  }

  DeviceFunctions& functions_;
};

}  // namespace

std::string cuda_type(ScalarType type) {
  // In the order of ScalarType.
  constexpr const char* kNames[] = {"bool",
                                    "unsigned char",
                                    "unsigned short",
                                    "unsigned",
                                    "unsigned long long",
                                    "signed char",
                                    "short",
                                    "int",
                                    "long long",
                                    "unsigned short",
                                    "unsigned short",
                                    "float",
                                    "double"};
  return kNames[static_cast<int>(type)];
}

std::string print_expression(const Expression& expression, DeviceFunctions& functions) {
  return ExpressionPrinter(functions).print(expression).code;
}

}  // namespace tctune::codegen
