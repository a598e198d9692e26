#include "standalone/server/database.hpp"

#include <fcntl.h>
#include <sqlite3.h>

namespace davit::standalone {
namespace {

// Kept in the file's user_version. A change to the tables raises it, and adds a migration to `prepare_schema`.
constexpr int format_version = 1;
constexpr int busy_milliseconds = 5000;

}  // namespace

Database::Database(fs::path path, sqlite3* connection)
    : path_(std::move(path)), connection_(connection, sqlite3_close) {}

Result<Database> Database::open(const fs::path& path) {
  // It holds Secrets, and SQLite gives its side files the same mode.
  TRY(open_file(path, O_RDWR | O_CREAT, 0600));
  sqlite3* connection = nullptr;
  const int code = sqlite3_open_v2(path.c_str(), &connection, SQLITE_OPEN_READWRITE, nullptr);
  Database database(path, connection);
  if (code != SQLITE_OK) return database.explain(code);
  sqlite3_busy_timeout(connection, busy_milliseconds);
  TRY(database.prepare_schema());
  return database;
}

Result<> Database::read(const fs::path& path, std::string_view kind, const std::function<void(const Json&)>& each) {
  if (!path_exists(path)) return {};
  sqlite3* connection = nullptr;
  const int code = sqlite3_open_v2(path.c_str(), &connection, SQLITE_OPEN_READWRITE, nullptr);
  const Database database(path, connection);
  if (code != SQLITE_OK) return database.explain(code);
  sqlite3_busy_timeout(connection, busy_milliseconds);
  // On a full disk there is no room for the index of a log. Without a log, no server is writing.
  if (!path_exists(path.native() + "-wal")) TRY(database.execute("PRAGMA locking_mode = EXCLUSIVE"));
  if (TRY(database.read_format()) == 0) return {};
  return database.execute("SELECT body FROM objects WHERE kind = ?", {kind}, [&](const Row& row) -> Result<> {
    each(TRY(parse_json(row[0])));
    return {};
  });
}

Result<int> Database::read_format() const {
  int found = 0;
  TRY(execute("PRAGMA user_version", {}, [&](const Row& row) -> Result<> {
    found = parse_number<int>(row[0]).value_or(0);
    return {};
  }));
  if (found > format_version) {
    return fail(Code::invalid, "{} was written by a newer Davit (format {})", path_.native(), found)
        .next_step("use that version, or another --data-dir");
  }
  return found;
}

Result<> Database::prepare_schema() const {
  const int found = TRY(read_format());
  for (const char* setting : {"PRAGMA journal_mode = WAL", "PRAGMA synchronous = FULL", "PRAGMA secure_delete = ON",
                              "PRAGMA cache_size = -256"}) {
    TRY(execute(setting));
  }
  if (found == format_version) return {};
  return transaction([this]() -> Result<> {
    TRY(
        execute("CREATE TABLE objects (kind TEXT, namespace TEXT, name TEXT, body TEXT NOT NULL, PRIMARY KEY (kind, "
                "namespace, name))"));
    TRY(execute("CREATE TABLE last_write AS SELECT '1' AS version"));
    return execute(fmt::format("PRAGMA user_version = {}", format_version).c_str());
  });
}

Result<std::uint64_t> Database::load(const std::function<void(std::string_view, const Json&)>& each) const {
  TRY(execute("SELECT kind, body FROM objects", {}, [&](const Row& row) -> Result<> {
    const Result<Json> object = parse_json(row[1]);
    if (!object) return explain(SQLITE_CORRUPT);
    each(row[0], *object);
    return {};
  }));
  std::uint64_t version = 0;
  TRY(execute("SELECT version FROM last_write", {}, [&](const Row& row) -> Result<> {
    version = parse_number<std::uint64_t>(row[0]).value_or(0);
    return {};
  }));
  return version;
}

Result<> Database::write(std::string_view kind, const ObjectKey& key, std::string_view body,
                         std::uint64_t version) const {
  return transaction([&]() -> Result<> {
    TRY(body.empty()
            ? execute("DELETE FROM objects WHERE kind = ? AND namespace = ? AND name = ?", {kind, key.ns, key.name})
            : execute("REPLACE INTO objects VALUES (?, ?, ?, ?)", {kind, key.ns, key.name, body}));
    return execute("UPDATE last_write SET version = ?", {std::to_string(version)});
  });
}

Result<> Database::execute(const char* sql, std::initializer_list<std::string_view> values, const OnRow& on_row) const {
  sqlite3_stmt* statement = nullptr;
  int code = sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, nullptr);
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  if (code != SQLITE_OK) return explain(code);
  int index = 0;
  for (const std::string_view value : values) {
    sqlite3_bind_text64(statement, ++index, value.data(), value.size(), SQLITE_STATIC, SQLITE_UTF8);
  }
  while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
    Row row;
    for (int column = 0; column < sqlite3_column_count(statement); ++column) {
      const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
      row.emplace_back(text, sqlite3_column_bytes(statement, column));
    }
    if (on_row) TRY(on_row(row));
  }
  if (code != SQLITE_DONE) return explain(code);
  return {};
}

Result<> Database::transaction(const std::function<Result<>()>& work) const {
  TRY(execute("BEGIN IMMEDIATE"));
  Result<> outcome = work();
  if (outcome) outcome = execute("COMMIT");
  // After some errors SQLite has rolled back already, and this fails harmlessly.
  if (!outcome) std::ignore = execute("ROLLBACK");
  return outcome;
}

Failure Database::explain(int code) const {
  if (code == SQLITE_FULL) return fail_system(ENOSPC, "write", path_.native());
  // This is also how SQLite reports a quota.
  if (code == SQLITE_IOERR) {
    return fail(Code::no_space, "the disk refused to read or write {}", path_.native())
        .next_step("check it, or free some space");
  }
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
    return fail(Code::internal, "{} is damaged", path_.native())
        .next_step("restore it from a backup, or move it away and apply the manifests again");
  }
  return fail(Code::internal, "cannot use {}: {}", path_.native(), sqlite3_errmsg(connection_.get()));
}

}  // namespace davit::standalone
