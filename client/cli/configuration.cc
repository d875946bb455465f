#include "client/cli/configuration.h"

#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "client/cli/requests.h"
#include "client/cli/values.h"
#include "client/cpp/credentials.h"
#include "proto/error.h"
#include "server/address.h"

namespace tctune::cli {
namespace {

using Type = Setting::Type;
using Value = const SettingValue&;
using Store = std::function<void(Value)>;
using std::chrono::milliseconds;

constexpr int kMostInt = std::numeric_limits<int>::max();

// For a parser whose errors do not name the setting.
template <typename Parse>
auto named(Value value, const Parse& parse) {
  try {
    return parse(value.texts.front());
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", value.name, error.what()));
  }
}

Store path_in(std::optional<std::filesystem::path>& slot) {
  return [&slot](Value value) {
    const std::string& text = value.texts.front();
    if (text.empty()) throw InputError(value.name + " needs a path, and it is empty");
    if (text.starts_with("~/"))
      throw InputError(value.name + " cannot start with ~; write the whole path");
    slot = value.folder / text;
  };
}

Store address_in(std::optional<std::string>& slot) {
  return [&slot](Value value) { slot = named(value, server::parse_listen_address).text(); };
}

Store span_in(milliseconds& slot) {
  return [&slot](Value value) { slot = parse_span(value.name, value.texts.front()); };
}

std::vector<std::string> addresses_in(Value value) {
  std::vector<std::string> addresses;
  for (const std::string& text : value.texts) {
    for (const absl::string_view address :
         absl::StrSplit(text, absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty())) {
      addresses.emplace_back(address);
    }
  }
  return addresses;
}

std::vector<Setting> common_settings(Configuration& to) {
  return {
      {"listen",
       Type::kQuantity,
       address_in(to.listen),
       {"--listen", "ADDR", "For gRPC; on loopback by default, and port 0 takes a free one"},
       "TCTUNE_LISTEN"},
      {"http",
       Type::kQuantity,
       [&to](Value value) {
         to.http.reset();
         to.http_is_off = value.texts.front().empty();
         if (!to.http_is_off) address_in(to.http)(value);
       },
       {"--http", "ADDR", "For probes, metrics and a server's dashboard; \"\" for none"},
       "TCTUNE_HTTP"},
      {"tls.cert",
       Type::kText,
       path_in(to.access.tls_cert),
       {"--tls-cert", "FILE", "A PEM certificate chain"}},
      {"tls.key",
       Type::kText,
       path_in(to.access.tls_key),
       {"--tls-key", "FILE", "Its private key"}},
      {"tokens",
       Type::kText,
       path_in(to.access.tokens),
       {"--tokens", "FILE", "Who may call; `tctune token` edits it"}},
      {"insecure",
       Type::kSwitch,
       [&to](Value value) { to.access.insecure = parse_switch(value.name, value.texts.front()); },
       {"--insecure", "", "Go beyond loopback although TLS or tokens are missing"}},
      {"drain_time",
       Type::kQuantity,
       span_in(to.drain_time),
       {"--drain-time", "SPAN", "How long work in progress may take after SIGTERM; 20s"}},
      {"log.level",
       Type::kText,
       [&to](Value value) { to.log.level = named(value, server::parse_log_level); },
       {"--log-level", "LEVEL", "debug, info (the default), warning or error"},
       "TCTUNE_LOG_LEVEL"},
      {"log.format",
       Type::kText,
       [&to](Value value) { to.log.format = named(value, server::parse_log_format); },
       {"--log-format", "FORM", "text, json, or auto (the default) for text on a terminal"},
       "TCTUNE_LOG_FORMAT"},
  };
}

std::vector<Setting> server_settings(Configuration& to) {
  server::fleet::FleetOptions& workers = to.workers;
  return {
      {"database",
       Type::kText,
       path_in(to.database),
       {"--db", "PATH", "The database"},
       "TCTUNE_DB"},
      {"running_jobs",
       Type::kInteger,
       [&to](Value value) { to.running_jobs = parse_count(value.name, value.texts.front()); },
       {"--running-jobs", "N", "How many jobs run at once; 2"}},
      {"workers.addresses",
       Type::kList,
       [&workers](Value value) { workers.addresses = addresses_in(value); },
       {"--workers", "ADDR,...",
        "Each HOST[:PORT] or tls://HOST[:PORT]; a name may stand for many"},
       "TCTUNE_WORKERS"},
      {"workers.file",
       Type::kText,
       path_in(workers.file),
       {"--workers-file", "FILE", "More of them, one a line; changes are followed"}},
      {"workers.tls_ca",
       Type::kText,
       path_in(workers.link.tls_ca),
       {"--workers-tls-ca", "FILE", "Who signed the workers' certificates"}},
      {"workers.token_file",
       Type::kText,
       path_in(workers.link.token_file),
       {"--workers-token-file", "FILE", "Holds the token to show them"}},
      {"workers.timeout",
       Type::kQuantity,
       [&workers](Value value) {
         workers.timeout = parse_span(value.name, value.texts.front());
         if (workers.timeout <= milliseconds(0)) throw InputError(value.name + " must be positive");
       },
       {"--workers-timeout", "SPAN",
        "How long a worker may be silent before it counts as down; 10s"}},
  };
}

std::vector<Setting> worker_settings(Configuration& to) {
  return {
      {"device",
       Type::kText,
       [&to](Value value) {
         to.device = value.texts.front();
         parse_device(value.name, to.device);
       },
       {"--device", "KIND", "auto (the default), cuda or emulator"}},
      {"target",
       Type::kText,
       [&to](Value value) { to.target = read_target_text(value.texts.front(), value.folder); },
       {"--target", "GPU", "The GPU to insist on or to emulate: a name, or a JSON file"}},
      {"gpu",
       Type::kInteger,
       [&to](Value value) {
         to.gpu = static_cast<int>(parse_amount(value.name, value.texts.front(), kMostInt));
       },
       {"--gpu", "N", "Which of this machine's GPUs, from 0"}},
      {"slots",
       Type::kInteger,
       [&to](Value value) { to.slots = parse_count(value.name, value.texts.front()); },
       {"--slots", "N", "How many kernels it compiles or emulates at once; one for each core"}},
  };
}

std::vector<Setting> limit_settings(server::Limits& limits) {
  const auto bytes = [](const std::string& key, int64_t& slot) -> Setting {
    return {"limits." + key, Type::kQuantity,
            [&slot](Value value) { slot = parse_bytes(value.name, value.texts.front()); }};
  };
  const auto count = [](const std::string& key, int64_t& slot) -> Setting {
    return {"limits." + key, Type::kInteger, [&slot](Value value) {
              slot = parse_amount(value.name, value.texts.front(), kMostInt);
            }};
  };
  const auto span = [](const std::string& key, milliseconds& slot) -> Setting {
    return {"limits." + key, Type::kQuantity, span_in(slot)};
  };
  std::vector<Setting> settings = {
      bytes("message_bytes", limits.message_bytes),
      bytes("tensor_bytes", limits.tensor_bytes),
      bytes("run_bytes", limits.run_bytes),
      bytes("import_bytes", limits.import_bytes),
      count("job_trials", limits.job_trials),
      span("job_time", limits.job_time),
      span("compile_time", limits.compile_time),
      count("queued_jobs", limits.queued_jobs),
      count("queued_jobs_per_user", limits.queued_jobs_per_user),
      count("open_watches", limits.open_watches),
      count("open_watches_per_user", limits.open_watches_per_user),
      count("heavy_calls", limits.heavy_calls),
      count("heavy_calls_per_user", limits.heavy_calls_per_user),
      count("open_calls_per_user", limits.open_calls_per_user),
      count("requests_per_second", limits.requests_per_second),
      count("failed_authentications_per_second", limits.failed_authentications_per_second),
  };
  static_assert(sizeof(server::Limits) == 16 * sizeof(int64_t), "each limit needs a key here");
  return settings;
}

// They store into `to`, which must outlive them.
std::vector<Setting> all_settings(Configuration& to) {
  std::vector<Setting> settings;
  const auto add = [&](std::vector<Setting> group, std::optional<Daemon> only) {
    for (Setting& setting : group) settings.emplace_back(std::move(setting)).only = only;
  };
  add(common_settings(to), std::nullopt);
  add(server_settings(to), Daemon::kServer);
  add(worker_settings(to), Daemon::kWorker);
  add(limit_settings(to.limits), Daemon::kServer);
  std::ranges::find(settings, "limits.compile_time", &Setting::key)->only.reset();
  return settings;
}

std::optional<std::string> file_of(const Arguments& arguments) {
  if (arguments.config == "") throw InputError("--config needs a path, and it is empty");
  return arguments.config ? arguments.config : client::environment("TCTUNE_CONFIG");
}

void store_flag(const Setting& setting, const std::vector<std::string>& texts) {
  for (const std::string& text : texts) {
    if (setting.type == Type::kList || text == texts.front()) continue;
    throw InputError(
        fmt::format("{} is given as both '{}' and '{}'", setting.flag.name, texts.front(), text));
  }
  setting.store({setting.flag.name, texts});
}

}  // namespace

std::vector<SettingFlag> setting_flags(Daemon daemon) {
  Configuration unused;
  std::vector<SettingFlag> flags;
  for (const Setting& setting : all_settings(unused)) {
    if (setting.flag.name.empty() || setting.only.value_or(daemon) != daemon) continue;
    SettingFlag& flag = flags.emplace_back(setting.flag);
    if (!setting.variable.empty()) flag.help += fmt::format(" (or {})", setting.variable);
  }
  return flags;
}

Configuration configure(const Arguments& arguments, Daemon daemon) {
  Configuration configuration;
  const std::vector<Setting> settings = all_settings(configuration);
  if (const auto file = file_of(arguments)) read_settings_file(*file, settings, daemon);
  for (const Setting& setting : settings) {
    if (setting.variable.empty() || setting.only.value_or(daemon) != daemon) continue;
    const std::optional<std::string> text = client::environment(setting.variable.c_str());
    if (text) setting.store({setting.variable, {*text}});
  }
  for (const auto& [key, text] : parse_assignments("--set", "KEY=VALUE", arguments.assignments)) {
    find_setting(settings, key, daemon).store({key, {text}});
  }
  for (const Setting& setting : settings) {
    const auto given = arguments.settings.find(setting.flag.name);
    if (given != arguments.settings.end()) store_flag(setting, given->second);
  }
  // As in `tctune --db PATH serve`.
  if (arguments.database)
    find_setting(settings, "database", daemon).store({"--db", {*arguments.database}});

  configuration.workers.link.insecure = configuration.access.insecure;
  if (const milliseconds limit = configuration.limits.compile_time; limit > milliseconds(0)) {
    configuration.workers.compile_deadline = limit;
  }
  return configuration;
}

std::optional<std::filesystem::path> configured_tokens(const Arguments& arguments) {
  Configuration configuration;
  std::vector<Setting> settings = all_settings(configuration);
  for (Setting& setting : settings) setting.only.reset();
  if (const auto given = arguments.settings.find("--tokens"); given != arguments.settings.end()) {
    store_flag(find_setting(settings, "tokens", Daemon::kServer), given->second);
  } else if (const auto file = file_of(arguments)) {
    read_settings_file(*file, settings, Daemon::kServer);
  }
  return configuration.access.tokens;
}

}  // namespace tctune::cli
