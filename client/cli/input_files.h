#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "client/cli/arguments.h"
#include "codegen/lang/front_end.h"
#include "tctune/v1/problem.pb.h"

// The inputs of `run`. Each function throws InputError.
namespace tctune::cli {

using InputFiles = std::map<std::string, std::filesystem::path>;

// A file for each input: that of --input, or else NAME.npy in the last of --inputs that has one.
InputFiles find_inputs(const Arguments& arguments, const lang::Signature& signature);

// In the signature's order. Their shapes agree with it, and with --size.
std::vector<v1::TensorData> read_inputs(const Arguments& arguments,
                                        const lang::Signature& signature, const InputFiles& files);

}  // namespace tctune::cli
