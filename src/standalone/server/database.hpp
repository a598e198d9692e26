// The SQLite file that holds every object. A write is on disk when it returns.
#pragma once

#include <functional>
#include <memory>

#include "base/files.hpp"
#include "base/object.hpp"

struct sqlite3;

namespace davit::standalone {

class Database {
 public:
  static Result<Database> open(const fs::path& path);
  // The objects of one kind, whether or not a server has the file open. There are none if there is no file.
  static Result<> read(const fs::path& path, std::string_view kind, const std::function<void(const Json&)>& each);

  // Hands over every object, and returns the last version that was written.
  Result<std::uint64_t> load(const std::function<void(std::string_view kind, const Json& object)>& each) const;
  // An empty `body` removes the object.
  [[nodiscard]] Result<> write(std::string_view kind, const ObjectKey& key, std::string_view body,
                               std::uint64_t version) const;
  // Has the next write begin the write-ahead log again, and so need no more room for it.
  void reuse_log() const { std::ignore = execute("PRAGMA wal_checkpoint(RESTART)"); }

 private:
  using Row = std::vector<std::string_view>;
  using OnRow = std::function<Result<>(const Row&)>;

  Database(fs::path path, sqlite3* connection);

  // Fails for one that is newer.
  [[nodiscard]] Result<int> read_format() const;
  [[nodiscard]] Result<> prepare_schema() const;
  [[nodiscard]] Result<> execute(const char* sql, std::initializer_list<std::string_view> values = {},
                                 const OnRow& on_row = {}) const;
  [[nodiscard]] Result<> transaction(const std::function<Result<>()>& work) const;
  [[nodiscard]] Failure explain(int code) const;

  fs::path path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace davit::standalone
