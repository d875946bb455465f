#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cli/arguments.h"

namespace CLI {
class App;
}

// How commands are declared. command_table.cc declares them, and arguments.cc parses by that.
namespace tctune::cli {

// Declares the flags of one command.
class Flags {
 public:
  Flags(CLI::App& command, Arguments& arguments) : command_(command), arguments_(arguments) {}

  Flags& value(const std::string& name, std::optional<std::string> Arguments::*field,
               const std::string& placeholder, const std::string& help, bool required = false);
  Flags& list(const std::string& name, std::vector<std::string> Arguments::*field,
              const std::string& placeholder, const std::string& help);
  Flags& toggle(const std::string& name, bool Arguments::*field, const std::string& help);
  Flags& positional(const std::string& name, std::string Arguments::*field, const std::string& help,
                    bool required = true);
  Flags& setting(const SettingFlag& flag);

  // The rest are the flags that several commands share.

  Flags& program(const std::string& help = "A TC program, or - for standard input",
                 bool required = true) {
    return positional("FILE", &Arguments::path, help, required)
        .list("--size", &Arguments::sizes, "M=64,K=32", "Values of the program's sizes; repeatable")
        .definition()
        .numerics();
  }

  Flags& named_program(const std::string& help) {
    return value("--program", &Arguments::program, "FILE.tc", help).definition();
  }

  Flags& definition() {
    return value("--def", &Arguments::definition, "NAME", "The definition, if the file has several")
        .list("--const", &Arguments::constants, "NAME=TEXT", "Text for {NAME}; repeatable");
  }

  Flags& numerics() {
    return value("--numerics", &Arguments::numerics, "MODE", "strict (the default), tf32 or fast");
  }

  Flags& target() {
    return value("--target", &Arguments::target, "GPU",
                 "Such as a100, which `tctune doctor` lists, or a JSON file that describes a GPU");
  }

  Flags& device(const std::string& help = "auto (the default), cuda or emulator") {
    return value("--device", &Arguments::device, "KIND", help).target();
  }

  Flags& ranking() { return device("cuda for measured times, emulator for estimates, or auto"); }

  Flags& options(const std::string& help) {
    return value("--options", &Arguments::options, "JSON", help + ", inline or in a file");
  }

  Flags& out(const std::string& help, bool required = true) {
    return value("--out", &Arguments::out, "DIR", help, required);
  }

  Flags& emit() {
    return value("--emit", &Arguments::emit, "FORM",
                 "bundle (the default), or header for one C++ header; --out may then name it");
  }

  Flags& trace(const std::string& subject) {
    return value("--trace", &Arguments::trace, "FILE",
                 "Write a timeline of " + subject + ", for Perfetto or chrome://tracing");
  }

  Flags& json() {
    return toggle("--json", &Arguments::json, "Print the result as one JSON document");
  }

  Flags& local() {
    return value("--db", &Arguments::database, "PATH", "The database (or TCTUNE_DB)").json();
  }

  Flags& service() {
    return value("--server", &Arguments::server, "ADDR",
                 "A `tctune serve`, as HOST:PORT or tls://HOST:PORT (or TCTUNE_SERVER)")
        .value("--token-file", &Arguments::token_file, "FILE",
               "Holds your token for it (or TCTUNE_TOKEN, TCTUNE_TOKEN_FILE)")
        .value("--tls-ca", &Arguments::tls_ca, "FILE",
               "Who signed its certificate, if not a public authority (or TCTUNE_TLS_CA)")
        .toggle("--plaintext-token", &Arguments::plaintext_token,
                "Let the token leave this machine without TLS (or TCTUNE_PLAINTEXT_TOKEN=1)")
        .local();
  }

  Flags& reconnect() {
    return value("--reconnect", &Arguments::reconnect, "SPAN",
                 "How long to wait for a server that goes away; 10m, or 0 (or TCTUNE_RECONNECT)");
  }

  Flags& config() {
    return value("--config", &Arguments::config, "FILE", "Settings in TOML (or TCTUNE_CONFIG)");
  }

 private:
  CLI::App& command_;
  Arguments& arguments_;
};

class Commands {
 public:
  virtual ~Commands() = default;

  // `example` is what follows the command's name.
  virtual Flags add(const std::string& name, Command command, const std::string& summary,
                    const std::string& example) = 0;
};

void declare_commands(Commands& commands);

}  // namespace tctune::cli
