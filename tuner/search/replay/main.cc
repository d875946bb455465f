// tctune-replay: runs the product's search over a space that was timed beforehand.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <iostream>

#include "proto/error.h"
#include "tuner/search/replay/replay.h"

namespace tctune::search {
namespace {

constexpr int kBadInput = 2;

struct Arguments {
  std::string space;
  std::optional<std::string> history;
  std::string trials = "100";
  std::string seeds = "1";
  std::string first_seed = "0";
  std::string strategy = "auto";
  bool json = false;
};

void describe_flags(CLI::App& app, Arguments& arguments) {
  app.set_version_flag("--version", "tctune-replay " TCTUNE_VERSION);
  app.add_option("SPACE", arguments.space,
                 "A CSV file, gzipped or not: a column of integers for each parameter, then "
                 "time_ms, which is empty for a failure")
      ->required();
  app.add_option("--trials", arguments.trials, "Trials in each run (100)")->type_name("N");
  app.add_option("--seeds", arguments.seeds, "Runs, each with the next seed (1)")->type_name("N");
  app.add_option("--first-seed", arguments.first_seed, "The first run's seed (0)")->type_name("N");
  app.add_option("--strategy", arguments.strategy, "auto, random or genetic (auto)");
  app.add_option("--history", arguments.history,
                 "Another such file. Each run starts with what 200 trials over it found");
  app.add_flag("--json", arguments.json, "Print each run's rows, from 0, in the order tried");
}

size_t parse_number(std::string_view flag, const std::string& text, uint32_t least) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < least) {
    throw InputError(fmt::format("{} takes a whole number from {} to {}, not '{}'", flag, least,
                                 UINT32_MAX, text));
  }
  return number;
}

MeasuredSpace read_history(const std::string& path, const MeasuredSpace& space) {
  MeasuredSpace history(read_table(path));
  if (std::ranges::find_first_of(history.table().parameters, space.table().parameters) ==
      history.table().parameters.end()) {
    throw InputError(path + " cannot serve as history: it has none of the space's parameters");
  }
  return history;
}

void run(const Arguments& arguments) {
  const size_t trials = parse_number("--trials", arguments.trials, 1);
  const size_t seeds = parse_number("--seeds", arguments.seeds, 1);
  const size_t first_seed = parse_number("--first-seed", arguments.first_seed, 0);
  const MeasuredSpace space(read_table(arguments.space));
  std::optional<MeasuredSpace> history;
  if (arguments.history) history = read_history(*arguments.history, space);

  std::vector<std::string> runs;
  double total = 0;
  for (size_t seed = first_seed; seed < first_seed + seeds; ++seed) {
    const std::unique_ptr<Strategy> strategy = make_strategy(arguments.strategy, seed);
    if (history) strategy->study(earlier_job(*history, arguments.strategy, seed));
    const std::vector<size_t> rows = replay(space, *strategy, trials);
    runs.push_back(fmt::format("[{}]", fmt::join(rows, ", ")));
    const double score = space.score(rows);
    total += score;
    if (!arguments.json)
      std::cout << fmt::format("seed {}: {:.3f} after {} trials\n", seed, score, rows.size());
  }
  std::cout << (arguments.json ? fmt::format("{{\"runs\": [{}]}}\n", fmt::join(runs, ", "))
                               : fmt::format("mean: {:.3f} (the best time over the best found)\n",
                                             total / seeds));
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
}

int fail(int status, const std::exception& error) {
  std::cerr << "tctune-replay: " << error.what() << '\n';
  return status;
}

int run_command_line(int argc, char** argv) {
  CLI::App app("Runs tctune's search over a space that was timed beforehand.", "tctune-replay");
  Arguments arguments;
  describe_flags(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw InputError(error.what());
  }
  run(arguments);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace tctune::search

int main(int argc, char** argv) {
  try {
    return tctune::search::run_command_line(argc, argv);
  } catch (const tctune::InputError& error) {
    return tctune::search::fail(tctune::search::kBadInput, error);
  } catch (const std::exception& error) {
    return tctune::search::fail(EXIT_FAILURE, error);
  }
}
