// Where usage records are kept: as Secrets in Davit's own namespace, or as files for a gateway that has no API.
#pragma once

#include <memory>

#include "base/files.hpp"
#include "kube/client.hpp"
#include "usage/format.hpp"

namespace davit::usage {

// Kubernetes takes 1 MiB in a Secret.
inline constexpr size_t max_record_bytes = 1'000'000;

inline constexpr std::string_view journal_kind = "journal";
inline constexpr std::string_view day_kind = "day";
inline constexpr std::string_view spending_kind = "spending";

struct RecordName {
  std::string_view kind;
  // A run, a date or a shard's number.
  std::string id;

  [[nodiscard]] std::string text() const { return fmt::format("davit-usage-{}-{}", kind, id); }
};

// Safe to share between threads.
class Store {
 public:
  static std::unique_ptr<Store> in_secrets(const kube::Client& client, std::string ns);
  static std::unique_ptr<Store> in_folder(fs::path folder);
  virtual ~Store() = default;

  // Empty if there is none.
  [[nodiscard]] virtual Result<std::string> get(const RecordName& name) const = 0;
  // By id. With `since`, it may leave out the days from then until today.
  [[nodiscard]] virtual Result<StringMap> list(std::string_view kind, std::optional<Day> since = {}) const = 0;
  // For a record that has one writer.
  [[nodiscard]] virtual Result<> put(const RecordName& name, std::string_view bytes) const = 0;
  // Loses no other writer's change, for which `change` may be called again. If it gives no bytes, nothing is written.
  using Change = std::function<Result<std::string>(std::string_view bytes)>;
  [[nodiscard]] virtual Result<> update(const RecordName& name, const Change& change) const = 0;
  [[nodiscard]] virtual Result<> remove(const RecordName& name) const = 0;
};

// An error names the record.
template <class Record, class... Reader>
Result<Record> decode_record(const RecordName& name, std::string_view bytes, const Reader&... reader) {
  Record record;
  if (const Result<> read = decode(bytes, record, reader...); !read) return fail(read.error()).within(name.text());
  return record;
}

}  // namespace davit::usage
