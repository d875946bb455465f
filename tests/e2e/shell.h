#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <string>
#include <vector>

#include "proto/json.h"
#include "tctune/v1/service.pb.h"
#include "tests/e2e/subprocess.h"
#include "tests/support/files.h"

namespace tctune::testing {

// The sizes of matmul.tc that match the arrays A.npy and B.npy.
inline const std::string kMatmul = "matmul.tc --size M=33,K=20,N=18";
inline const std::string kMatmulInputs = "--input A=A.npy --input B=B.npy";

// A user in an empty home folder, with no GPU, who has matmul.tc and its inputs at hand.
class ShellTest : public ::testing::Test {
 protected:
  ShellTest();

  std::filesystem::path path(const std::string& name) const { return home_.path() / name; }
  bool exists(const std::string& name) const { return std::filesystem::exists(path(name)); }
  void write(const std::string& name, std::string_view contents) const;

  // `line` is split at its spaces.
  Command command(const std::filesystem::path& program, const std::string& line) const;
  Command tctune_command(const std::string& line) const { return command(tctune_, line); }
  Finished tctune(const std::string& line) const;

  // These throw unless the command exits with 0.
  std::string succeed(const std::string& line) const;
  template <typename Response>
  Response ask(const std::string& line) const {
    return parse<Response>(succeed(line + " --json"));
  }

  template <typename Response>
  static Response parse(const std::string& json) {
    Response response;
    parse_json(json, "the output", response);
    return response;
  }

  // Expects this status, `cause` on standard error, and nothing on standard output.
  void expect_failure(const std::string& line, int status, const std::string& cause) const;

  void save(const std::string& name, const std::vector<int32_t>& shape,
            const std::vector<float>& elements) const;
  std::vector<float> load(const std::string& file) const;
  v1::Manifest manifest_of(const std::string& bundle) const;

  // A times B. The elements are small integers, so every kernel must give exactly this.
  static std::vector<float> product();

  std::filesystem::path tctune_ = binary_directory() / "tctune";
  std::map<std::string, std::string> environment_;

 private:
  TemporaryDirectory home_;
};

// Reads a starting server's output for the address that it has bound.
std::string await_address(Subprocess& server);

}  // namespace tctune::testing
