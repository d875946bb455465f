#pragma once

#include <Halide.h>

#include "codegen/lang/program.h"

// The language's arithmetic as Halide expressions. Halide assumes that signed integers never
// overflow and that floats are finite, so these work on unsigned integers and on bit patterns.
// A half-precision value is held in a float32 that it equals.
//
// This and the other headers that include Halide are private to this folder.
namespace tctune::reference {

using Halide::Expr;

Halide::Type value_type(ScalarType type);
Halide::Type storage_type(ScalarType type);
Expr from_storage(const Expr& stored, ScalarType type);
Expr to_storage(const Expr& value, ScalarType type);

// Every definition of a Func goes through this, which forbids fast math and names what is shared.
Expr sealed(const Expr& expression);

Expr real(double value, Halide::Type type = Halide::Float(64));
Expr infinity(Halide::Type type = Halide::Float(64));
Expr widen(const Expr& value);  // to float64
Expr convert(const Expr& value, ScalarType type);

Expr bits_of(const Expr& value);  // as a signed integer
Expr magnitude_bits(const Expr& value);
Expr is_not_a_number(const Expr& value);
Expr is_finite_number(const Expr& value);
Expr absolute(const Expr& value);
Expr negate(const Expr& value);

Expr choose(const Expr& condition, const Expr& if_true, const Expr& if_false);
// From kAdd to kNotEqual.
Expr apply(lang::Operation operation, const Expr& a, const Expr& b);

// Arguments beyond those given are zero. The result has the type of the first.
Expr call(int builtin, const std::vector<Expr>& arguments);
Expr call_spread(int builtin, const Expr& result, const std::vector<Expr>& arguments,
                 const std::vector<Expr>& errors);
// What a pipeline needs in order to make those calls.
std::map<std::string, Halide::JITExtern> builtin_externs();

}  // namespace tctune::reference
