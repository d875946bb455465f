#pragma once

#include <random>

#include "codegen/lang/front_end.h"
#include "codegen/schedule/mapping_space.h"
#include "proto/json.h"
#include "tctune/v1/problem.pb.h"

namespace tctune::testing {

inline v1::Options options_from(const std::string& json) {
  v1::Options options;
  parse_json(json, "options", options);
  return options;
}

inline v1::Problem problem_from(const std::string& source, const lang::Sizes& sizes) {
  v1::Problem problem;
  problem.set_source(source);
  problem.mutable_sizes()->insert(sizes.begin(), sizes.end());
  return problem;
}

inline codegen::Point random_point(const codegen::MappingSpace& space, std::mt19937& random) {
  for (int attempt = 0;; ++attempt) {
    try {
      return space.choose([&](const codegen::Choice& choice) {
        return choice.values[random() % choice.values.size()];
      });
    } catch (const InfeasibleError&) {
      if (attempt == 100) throw;
    }
  }
}

}  // namespace tctune::testing
