#include "db/connection.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <system_error>

namespace tctune::db {
namespace {

// Writes are short, so only a stuck process makes another wait this long.
constexpr int kBusyMilliseconds = 30'000;

[[noreturn]] void fail(sqlite3* handle, std::string_view cause, int status) {
  throw SqliteError(fmt::format("database {}: {}", sqlite3_db_filename(handle, "main"), cause),
                    status & 0xff);
}

void check_status(sqlite3* handle, int status) {
  if (status != SQLITE_OK) fail(handle, sqlite3_errmsg(handle), status);
}

// SQLite binds a null pointer as NULL, even with a length of zero.
const char* never_null(std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

}  // namespace

void Rows::Reset::operator()(sqlite3_stmt* statement) const {
  sqlite3_reset(statement);
  sqlite3_clear_bindings(statement);
}

bool Rows::next() {
  const int status = sqlite3_step(statement_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) check(status);
  return status == SQLITE_ROW;
}

int64_t Rows::integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }

double Rows::real(int column) const { return sqlite3_column_double(statement_.get(), column); }

std::string Rows::bytes(int column) const {
  const auto* start = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  if (start == nullptr) return {};
  return {start, static_cast<size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Rows::parse(int column, google::protobuf::MessageLite& message) const {
  const void* start = sqlite3_column_blob(statement_.get(), column);
  if (!message.ParseFromArray(start, sqlite3_column_bytes(statement_.get(), column))) {
    fail(sqlite3_db_handle(statement_.get()),
         fmt::format("a stored {} is damaged", message.GetTypeName()), SQLITE_CORRUPT);
  }
}

void Rows::bind_integer(int64_t value) {
  check(sqlite3_bind_int64(statement_.get(), ++bound_, value));
}

void Rows::bind(double value) { check(sqlite3_bind_double(statement_.get(), ++bound_, value)); }

void Rows::bind(std::string_view text) {
  check(sqlite3_bind_text64(statement_.get(), ++bound_, never_null(text), text.size(),
                            SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Rows::bind(Blob blob) {
  check(sqlite3_bind_blob64(statement_.get(), ++bound_, never_null(blob.bytes), blob.bytes.size(),
                            SQLITE_TRANSIENT));
}

void Rows::bind(const google::protobuf::MessageLite& message) {
  bind(Blob{message.SerializeAsString()});
}

void Rows::check(int status) const { check_status(sqlite3_db_handle(statement_.get()), status); }

void Connection::Close::operator()(sqlite3* handle) const { sqlite3_close_v2(handle); }

void Connection::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Connection::Connection(const std::filesystem::path& path) {
  sqlite3* handle = nullptr;
  // An absolute path is never taken for ":memory:" or a URI.
  const int status =
      sqlite3_open_v2(std::filesystem::absolute(path).c_str(), &handle,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle);
  if (status != SQLITE_OK) {
    const int cause = sqlite3_system_errno(handle);
    throw SqliteError(
        fmt::format("cannot open the database {}: {}", path.string(),
                    cause != 0 ? std::generic_category().message(cause) : sqlite3_errstr(status)),
        status & 0xff);
  }
  sqlite3_busy_timeout(handle, kBusyMilliseconds);
}

sqlite3_stmt* Connection::prepare(const std::string& sql) {
  auto& statement = statements_[sql];
  if (!statement) {
    sqlite3_stmt* prepared = nullptr;
    check_status(handle_.get(), sqlite3_prepare_v3(handle_.get(), sql.c_str(), -1,
                                                   SQLITE_PREPARE_PERSISTENT, &prepared, nullptr));
    statement.reset(prepared);
  }
  if (sqlite3_stmt_busy(statement.get()) != 0) throw std::logic_error("still running: " + sql);
  return statement.get();
}

int Connection::changes() const { return sqlite3_changes(handle_.get()); }

void Connection::run_script(const std::string& sql) {
  check_status(handle_.get(), sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

void Connection::roll_back() noexcept {
  if (sqlite3_get_autocommit(handle_.get()) == 0) {
    sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  }
}

// This goes through SQLite's own descriptor, because closing another one for the same file would
// drop every lock that the process holds on it.
std::string Connection::file_prefix(int count) {
  sqlite3_file* file = nullptr;
  check_status(handle_.get(),
               sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_FILE_POINTER, &file));
  // SQLite gives the size of a one-byte file as 0, so ask for the byte instead.
  std::string prefix(count, '\0');
  if (file->pMethods->xRead(file, prefix.data(), 1, 0) == SQLITE_IOERR_SHORT_READ) return {};
  const int status = file->pMethods->xRead(file, prefix.data(), count, 0);
  if (status != SQLITE_OK && status != SQLITE_IOERR_SHORT_READ) {
    fail(handle_.get(), sqlite3_errstr(status), status);
  }
  return prefix;
}

void Connection::leave_log_alone() {
  sqlite3_db_config(handle_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
}

int64_t Connection::take_step_count() {
  int64_t steps = 0;
  for (const auto& [sql, statement] : statements_) {
    if (statement) steps += sqlite3_stmt_status(statement.get(), SQLITE_STMTSTATUS_VM_STEP, 1);
  }
  return steps;
}

}  // namespace tctune::db
