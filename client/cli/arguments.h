#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tctune::cli {

// A flag that stands for a key of the configuration file.
struct SettingFlag {
  std::string name;
  std::string placeholder;  // empty for a switch
  std::string help;
};

// What was typed, before any of it is interpreted. values.h does that.
struct Arguments {
  std::string path;  // FILE or BUNDLE
  std::string job;
  std::string action;   // of `token`
  std::string subject;  // of that action
  std::vector<std::string> sizes;
  std::vector<std::string> constants;
  std::vector<std::string> inputs;
  std::vector<std::string> input_folders;  // --inputs
  std::vector<std::string> wrt;
  std::vector<std::string> bindings;  // --bind
  std::vector<std::string> operators;
  std::vector<std::string> assignments;                      // --set
  std::map<std::string, std::vector<std::string>> settings;  // by SettingFlag::name
  std::optional<std::string> definition;
  std::optional<std::string> program;
  std::optional<std::string> numerics;
  std::optional<std::string> device;
  std::optional<std::string> target;
  std::optional<std::string> options;
  std::optional<std::string> database;
  std::optional<std::string> server;
  std::optional<std::string> out;
  std::optional<std::string> emit;
  std::optional<std::string> trials;
  std::optional<std::string> time;
  std::optional<std::string> seed;
  std::optional<std::string> strategy;
  std::optional<std::string> keep;
  std::optional<std::string> count;
  std::optional<std::string> rank;
  std::optional<std::string> trial;
  std::optional<std::string> config;
  std::optional<std::string> token_file;
  std::optional<std::string> tls_ca;
  std::optional<std::string> reconnect;
  std::optional<std::string> request_id;
  std::optional<std::string> state;
  std::optional<std::string> user;
  std::optional<std::string> page;
  std::optional<std::string> role;
  std::optional<std::string> older_than;
  std::optional<std::string> dump_tensors;
  std::optional<std::string> trace;
  std::optional<std::string> http;
  bool lock = false;
  bool trust = false;
  bool nearest = false;
  bool refresh = false;
  bool for_parent = false;
  bool plaintext_token = false;
  bool detach = false;
  bool check_config = false;
  bool force = false;
  bool failed = false;
  bool stale = false;
  bool finished_jobs = false;
  bool cache = false;
  bool dry_run = false;
  bool dump = false;
  bool check = false;
  bool save = false;
  bool no_browser = false;
  bool json = false;
};

// Users' scripts depend on these numbers.
enum class ExitStatus { kDone = 0, kFailed = 1, kBadInput = 2, kNothingStored = 3 };

using Command = ExitStatus (*)(const Arguments&);

struct Invocation {
  Command command = nullptr;
  Arguments arguments;
};

// `words` leaves out the program's name. Empty once it has answered --help or --version. Throws
// InputError for a usage error.
std::optional<Invocation> parse_command_line(const std::vector<std::string>& words);

}  // namespace tctune::cli
