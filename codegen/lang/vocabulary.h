#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proto/scalar_type.h"

// The words that the language gives a meaning.
namespace tctune::lang {

// Any spelling of a type.
std::optional<ScalarType> type_named(std::string_view word);

// Whether the word can name nothing. `int`, `half`, `byte` and `bfloat16` can.
bool is_reserved(std::string_view word);

// How many arguments the builtin takes, or 0 if there is none of this name.
int builtin_arity(std::string_view name);
std::vector<std::string> builtin_names();

}  // namespace tctune::lang
