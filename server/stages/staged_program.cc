#include "server/stages/staged_program.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "codegen/ir/effort.h"
#include "codegen/lang/limits.h"
#include "codegen/schedule/arrangement.h"
#include "codegen/schedule/mapping_space.h"
#include "codegen/schedule/pins.h"
#include "db/stages.h"
#include "tuner/search/exploration.h"

namespace tctune::server {
namespace {

using codegen::Arrangement;
using codegen::Point;

std::vector<Arrangement> arrangements_of(const lang::Program& program, const v1::Target& target,
                                         const v1::Options& pins, codegen::Wanted wanted) {
  const ir::EffortLimit limit;
  return codegen::arrange(program, target, pins, wanted);
}

v1::Problem to_problem(const lang::PlainProblem& plain) {
  v1::Problem problem;
  problem.set_source(plain.source);
  problem.set_filename(std::string(db::kStageFilename));
  problem.mutable_sizes()->insert(plain.sizes.begin(), plain.sizes.end());
  problem.set_numerics(plain.numerics == lang::Numerics::kStrict ? v1::NUMERICS_STRICT
                       : plain.numerics == lang::Numerics::kTf32 ? v1::NUMERICS_TF32
                                                                 : v1::NUMERICS_FAST);
  return problem;
}

// Nothing if the text passes a limit of the language that its statements kept as they were spelt.
std::optional<lang::Program> try_to_analyze(const lang::PlainProblem& problem) {
  try {
    return lang::analyze(problem);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

class Cutter {
 public:
  Cutter(const lang::Program& program, const v1::Target& target, const v1::Options& pins)
      : program_(program), target_(target), pins_(pins) {
    for (const lang::Statement& statement : program.statements) {
      writers_.emplace(statement.tensor, writers_.size());
    }
  }

  StagedProgram cut() && {
    for (const Arrangement& arrangement :
         arrangements_of(program_, target_, pins_, codegen::Wanted::kAll)) {
      add_level(arrangement);
    }
    return std::move(staged_);
  }

 private:
  void add_level(const Arrangement& arrangement) {
    std::set<int> steps;
    for (const codegen::StageSpace& space : arrangement.stages) {
      for (const codegen::Step* step : space.stage().steps()) steps.insert(step->tensor);
    }
    Level level = {.fusion = arrangement.fusion};
    level.occurrences.reserve(arrangement.stages.size());
    for (const codegen::StageSpace& space : arrangement.stages) {
      Excerpt excerpt = excerpt_of(space.stage(), steps);
      const size_t stage = identify(space, excerpt, static_cast<int>(level.occurrences.size()));
      level.occurrences.push_back({stage, std::move(excerpt)});
    }
    staged_.levels.push_back(std::move(level));
  }

  // A statement that is no step of any stage is computed where it is read.
  Excerpt excerpt_of(const codegen::Stage& stage, const std::set<int>& steps) const {
    std::set<int> statements;
    std::set<int> stored;
    for (const codegen::Step* step : stage.steps()) {
      statements.insert(writers_.at(step->tensor));
      if (!step->stores.empty()) stored.insert(step->tensor);
    }
    for (std::vector<int> unread(statements.begin(), statements.end()); !unread.empty();) {
      const lang::Statement& reader = program_.statements[unread.back()];
      unread.pop_back();
      for (const int tensor : tensors_read_by(reader)) {
        if (steps.contains(tensor) || !writers_.contains(tensor)) continue;
        if (statements.insert(writers_.at(tensor)).second) unread.push_back(writers_.at(tensor));
      }
    }
    Excerpt excerpt = {.statements = {statements.begin(), statements.end()}};
    for (const int position : statements) {
      const int tensor = program_.statements[position].tensor;
      if (stored.contains(tensor)) excerpt.outputs.push_back(tensor);
    }
    return excerpt;
  }

  // A program-wide structural pin holds only for a stage that has taken it.
  Point pins_of(const codegen::StageSpace& space, int position) const {
    Point all = codegen::pins_for_stage(pins_, position, true);
    const bool has_taken_all = std::ranges::all_of(all, [&](const auto& pin) {
      const auto taken = space.default_point().find(pin.first);
      return !codegen::is_structural(pin.first, pin.second) ||
             (taken != space.default_point().end() && taken->second == pin.second);
    });
    return has_taken_all ? all : codegen::pins_for_stage(pins_, position, false);
  }

  // The pins that make a problem one stage, if any do and that has the default of `space`.
  std::optional<v1::Options> pins_for_problem(const lang::Program& alone, const Point& stage_pins,
                                              const codegen::StageSpace& space) const {
    try {
      const std::vector<Arrangement> levels =
          arrangements_of(alone, target_, {}, codegen::Wanted::kAll);
      const auto whole = std::ranges::find_if(
          levels, [](const Arrangement& level) { return level.stages.size() == 1; });
      if (whole == levels.end()) return std::nullopt;
      v1::Options pins = codegen::to_options(stage_pins);
      if (levels.size() > 1) pins.set_fusion(static_cast<int32_t>(whole->fusion));
      const std::vector<Arrangement> pinned =
          arrangements_of(alone, target_, pins, codegen::Wanted::kDefault);
      if (pinned[0].stages[0].default_point() == space.default_point()) return pins;
    } catch (const InputError&) {
      return std::nullopt;
    }
    return std::nullopt;
  }

  size_t identify(const codegen::StageSpace& space, const Excerpt& excerpt, int position) {
    std::string name = program_.name + "_" + program_.tensors[excerpt.outputs.back()].name;
    name.resize(std::min<size_t>(name.size(), lang::kMaxNameLength));
    const lang::PlainProblem text = write_excerpt(program_, excerpt, name);
    const std::optional<lang::Program> alone = try_to_analyze(text);
    const Point pins = pins_of(space, position);
    const auto [known, is_new] =
        positions_.emplace(Identity(alone ? alone->key : text.source, pins, space.default_point()),
                           staged_.stages.size());
    if (!is_new) return known->second;
    DistinctStage& stage = staged_.stages.emplace_back(DistinctStage{space});
    if (auto own_pins = alone ? pins_for_problem(*alone, pins, space) : std::nullopt) {
      stage.key = alone->key;
      stage.problem = to_problem(text);
      stage.pins = *std::move(own_pins);
    }
    return known->second;
  }

  using Identity = std::tuple<std::string, Point, Point>;  // its key, pins and default mapping

  const lang::Program& program_;
  const v1::Target& target_;
  const v1::Options& pins_;
  std::map<int, int> writers_;  // each tensor's statement
  std::map<Identity, size_t> positions_;
  StagedProgram staged_;
};

}  // namespace

bool DistinctStage::can_be_tuned() const {
  if (key.empty()) return false;
  bool has_choice = false;
  const codegen::Chooser chooser = [&](const codegen::Choice& choice) {
    has_choice |= choice.values.size() > 1;
    return search::follow(space.default_point(), choice);
  };
  Point unused;
  space.choose("", chooser, unused);
  return has_choice;
}

bool DistinctStage::offers(const Point& mapping) const {
  try {
    Point nearest;
    space.choose("", search::following(mapping), nearest);
    return nearest == mapping;
  } catch (const InfeasibleError&) {
    return false;
  }
}

v1::Options Level::compose(const std::vector<Point>& mappings) const {
  v1::Options options;
  for (const Point& mapping : mappings) {
    (mappings.size() == 1 ? options : *options.add_stages()) = codegen::to_options(mapping);
  }
  options.set_fusion(static_cast<int32_t>(fusion));
  return options;
}

std::vector<Point> Level::take_apart(const v1::Options& options) const {
  if (occurrences.size() == 1) return {mapping_of(options)};
  std::vector<Point> mappings;
  mappings.reserve(options.stages_size());
  for (const v1::Options& stage : options.stages()) mappings.push_back(codegen::to_point(stage));
  return mappings;
}

// A pinned level keeps its number though a lower one gives the same stages, so they are counted.
const Level* StagedProgram::level_of(const v1::Options& options) const {
  const auto count = static_cast<size_t>(std::max(options.stages_size(), 1));
  const auto level = std::ranges::find_if(
      levels, [&](const Level& other) { return other.occurrences.size() == count; });
  return level == levels.end() ? nullptr : &*level;
}

std::optional<StagedProgram> cut_into_stages(const lang::Program& program, const v1::Target& target,
                                             const v1::Options& pins, int fewest) {
  if (std::ssize(program.statements) < fewest ||
      std::ssize(arrangements_of(program, target, pins, codegen::Wanted::kDefault)[0].stages) <
          fewest) {
    return std::nullopt;
  }
  return Cutter(program, target, pins).cut();
}

std::string key_as_stage(const lang::Program& program) {
  Excerpt excerpt = {.statements = std::vector<int>(program.statements.size())};
  std::iota(excerpt.statements.begin(), excerpt.statements.end(), 0);
  for (const lang::Statement& statement : program.statements) {
    if (program.tensors[statement.tensor].role == lang::Role::kOutput) {
      excerpt.outputs.push_back(statement.tensor);
    }
  }
  const std::optional<lang::Program> stage =
      try_to_analyze(write_excerpt(program, excerpt, program.name));
  return stage ? stage->key : "";
}

Point mapping_of(v1::Options options) {
  options.clear_fusion();
  return codegen::to_point(options);
}

}  // namespace tctune::server
