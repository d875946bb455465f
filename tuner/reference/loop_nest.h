#pragma once

#include <functional>
#include <vector>

#include "tuner/reference/reductions.h"

// Loops over some of a statement's axes, scheduled from how their reads move through memory.
namespace tctune::reference {

enum class Stride : uint8_t { kNone, kUnit, kShort, kFar };

// How one read moves along each of the statement's axes.
using Access = std::vector<Stride>;

std::vector<Access> accesses_of(const lang::Program& program, const lang::Statement& statement,
                                const lang::Node& node);

struct LoopNest {
  // Positions in Statement::axes, outermost first.
  std::vector<int> free_axes;
  std::vector<int> reduced_axes;
  std::vector<Access> accesses;
  // From a value for each axis. With no reduced axis, each term is its own total.
  std::function<std::vector<Accumulator>(const std::vector<Expr>& indices)> terms;
  std::function<std::vector<Expr>(const std::vector<Expr>& totals)> finish;
};

// A Func of the free axes, innermost first, that is computed whole. It is vectorised, tiled and
// parallel if it has `least_scheduled_work` iterations.
Halide::Func build_loops(const lang::Statement& statement, const LoopNest& nest,
                         int64_t least_scheduled_work);

// The values of a call to a Func, be they one or several.
std::vector<Expr> components_of(const Halide::FuncRef& call);

}  // namespace tctune::reference
