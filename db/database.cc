#include "db/database.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <thread>

#include "proto/error.h"

namespace tctune::db {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr size_t kMostIdleConnections = 16;

struct Identity {
  int64_t application = 0;
  int64_t version = 0;
};

[[noreturn]] void refuse_foreign(const fs::path& path) {
  throw InputError(
      fmt::format("{} is not a tctune database, so it was left untouched", path.string()));
}

void check_identity(const fs::path& path, Identity identity, Migrations schema) {
  if (identity.application != kApplicationId || identity.version < 1) refuse_foreign(path);
  if (identity.version > std::ssize(schema)) {
    throw InputError(
        fmt::format("the database {} has schema version {} and comes from a newer tctune; this one "
                    "knows up to version {}, so it was left untouched",
                    path.string(), identity.version, schema.size()));
  }
}

void prepare_path(const fs::path& path) {
  if (path.empty()) throw InputError("the database's path is empty");
  std::error_code error;
  if (const fs::file_status status = fs::status(path, error); fs::exists(status)) {
    if (!fs::is_regular_file(status)) {
      throw InputError(fmt::format("the database {} is not a regular file", path.string()));
    }
    return;
  }
  const fs::path folder = fs::absolute(path).parent_path();
  fs::create_directories(folder, error);
  if (error) {
    throw InputError(fmt::format("cannot create the folder {} for the database: {}",
                                 folder.string(), error.message()));
  }
}

// Even a query can roll back a journal or move a log into the file, so the header is judged first.
void check_header(Connection& connection, const fs::path& path, Migrations schema) {
  const std::string header = connection.file_prefix(100);
  if (header.empty()) return;
  if (!header.starts_with("SQLite format 3")) refuse_foreign(path);
  const auto big_endian_at = [&header](int offset) {
    uint32_t value = 0;
    for (const char byte : header.substr(offset, 4))
      value = value << 8 | static_cast<uint8_t>(byte);
    return static_cast<int32_t>(value);
  };
  check_identity(path, {.application = big_endian_at(68), .version = big_endian_at(60)}, schema);
}

// 0 for an empty file. The log can hold a later version than the file's header does.
int64_t checked_version(Connection& connection, const fs::path& path, Migrations schema) {
  const Identity identity = {.application = connection.integer("PRAGMA application_id"),
                             .version = connection.integer("PRAGMA user_version")};
  if (identity.application == 0 && connection.integer("PRAGMA schema_version") == 0) return 0;
  try {
    check_identity(path, identity, schema);
  } catch (const InputError&) {
    connection.leave_log_alone();
    throw;
  }
  return identity.version;
}

void migrate(Connection& connection, const fs::path& path, Migrations schema) {
  connection.execute("BEGIN");
  const bool current = checked_version(connection, path, schema) == std::ssize(schema);
  connection.roll_back();
  if (current) return;

  connection.execute("BEGIN IMMEDIATE");
  // Another process may have done it while this one waited for the lock.
  for (const std::string_view script : schema.subspan(checked_version(connection, path, schema))) {
    connection.run_script(std::string(script));
  }
  connection.run_script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}; COMMIT",
                                    kApplicationId, schema.size()));
}

// To avoid a deadlock, SQLite fails this at once instead of waiting for another process.
void enable_log(Connection& connection) {
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  while (true) {
    try {
      connection.run_script("PRAGMA journal_mode = WAL");
      return;
    } catch (const SqliteError& error) {
      if (error.code() != SQLITE_BUSY || std::chrono::steady_clock::now() > deadline) throw;
    }
    std::this_thread::sleep_for(5ms);
  }
}

void configure(Connection& connection) {
  connection.run_script(
      "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864");
}

bool is_fault_of_the_file(const SqliteError& error) {
  return error.code() == SQLITE_CANTOPEN || error.code() == SQLITE_NOTADB ||
         error.code() == SQLITE_CORRUPT || error.code() == SQLITE_READONLY;
}

}  // namespace

Transaction::Transaction(Database& database, bool writes) : database_(database) {
  if (writes) write_turn_ = std::unique_lock(database.write_mutex_);
  connection_ = database.borrow();
  connection_->execute(writes ? "BEGIN IMMEDIATE" : "BEGIN");
  if (writes) checked_version(*connection_, database.path_, database.options_.schema);
  now_ = database.options_.clock().time_since_epoch() / 1ms;
}

Transaction::~Transaction() {
  connection_->roll_back();
  database_.give_back(std::move(connection_));
}

void Transaction::commit() { connection_->execute("COMMIT"); }

Database::Database(fs::path path, DatabaseOptions options)
    : path_(std::move(path)), options_(std::move(options)) {
  prepare_path(path_);
  idle_.reserve(kMostIdleConnections);
  try {
    auto connection = std::make_unique<Connection>(path_);
    check_header(*connection, path_, options_.schema);
    // A new file gets its log only afterwards, so its header names us as soon as it has one.
    migrate(*connection, path_, options_.schema);
    enable_log(*connection);
    configure(*connection);
    idle_.push_back(std::move(connection));
  } catch (const SqliteError& error) {
    if (is_fault_of_the_file(error)) throw InputError(error.what());
    throw;
  }
}

std::unique_ptr<Connection> Database::borrow() {
  if (const std::lock_guard lock(idle_mutex_); !idle_.empty()) {
    std::unique_ptr<Connection> connection = std::move(idle_.back());
    idle_.pop_back();
    return connection;
  }
  auto connection = std::make_unique<Connection>(path_);
  configure(*connection);
  return connection;
}

void Database::give_back(std::unique_ptr<Connection> connection) {
  const std::lock_guard lock(idle_mutex_);
  if (idle_.size() < kMostIdleConnections) idle_.push_back(std::move(connection));
}

}  // namespace tctune::db
