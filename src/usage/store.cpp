#include "usage/store.hpp"

#include "base/encoding.hpp"

namespace davit::usage {
namespace {

constexpr std::string_view kind_label = "davit.dev/usage";
constexpr std::string_view month_label = "davit.dev/usage-month";
constexpr size_t month_digits = 7;
constexpr int max_conflicts = 10;

class SecretStore final : public Store {
 public:
  SecretStore(const kube::Client& client, std::string ns) : client_(client), ns_(std::move(ns)) {}

  [[nodiscard]] Result<std::string> get(const RecordName& name) const override {
    const Result<std::string> found = client_.get_unparsed(kube::secrets, {ns_, name.text()});
    if (failed_with(found, Code::not_found)) return std::string();
    if (!found) return fail(found.error());
    // Parsing the digits as JSON would be nearly half of a report's work. No string can hold these bare quotes.
    constexpr std::string_view opening = R"("data":{"record":")";
    const size_t place = found->find(opening);
    if (place == std::string::npos) return bytes_in(TRY(parse_json(*found)));
    return from_base64(cut(std::string_view(*found).substr(place + opening.size()), '"').first).value_or("");
  }

  [[nodiscard]] Result<StringMap> list(std::string_view kind, std::optional<Day> since) const override {
    Strings months;
    for (Day month = since.value_or(Day::max()); month <= day_of(WallClock::now()); month = month_of(month, 1)) {
      months.push_back(format_day(month).substr(0, month_digits));
    }
    std::string labels = fmt::format("{}={}", kind_label, kind);
    if (!months.empty()) labels += fmt::format(",{} notin ({})", month_label, join(months, ","));
    StringMap records;
    const std::string prefix = RecordName{kind}.text();
    TRY(client_.list(kube::secrets, {ns_, labels}, [&](const Json& secret) {
      if (name_of(secret).starts_with(prefix)) records[name_of(secret).substr(prefix.size())] = bytes_in(secret);
    }));
    return records;
  }

  [[nodiscard]] Result<> put(const RecordName& name, std::string_view bytes) const override {
    const Json secret = secret_for(name, bytes);
    const Result<Json> replaced = client_.replace(kube::secrets, secret);
    TRY(failed_with(replaced, Code::not_found) ? client_.create(kube::secrets, secret) : replaced);
    return {};
  }

  [[nodiscard]] Result<> update(const RecordName& name, const Change& change) const override {
    for (int conflicts = 0;; ++conflicts) {
      const Json stored = TRY(find(name));
      const std::string bytes = TRY(change(bytes_in(stored)));
      if (bytes.empty()) return {};
      Json secret = secret_for(name, bytes);
      set_unless_empty(secret["metadata"], "resourceVersion", version_of(stored));
      const Result<Json> written =
          stored.is_null() ? client_.create(kube::secrets, secret) : client_.replace(kube::secrets, secret);
      if (written) return {};
      const bool has_lost = failed_with(written, Code::conflict) || failed_with(written, Code::already_exists);
      if (!has_lost || conflicts == max_conflicts) return fail(written.error());
    }
  }

  [[nodiscard]] Result<> remove(const RecordName& name) const override {
    return kube::ignore_missing(client_.remove(kube::secrets, {ns_, name.text()}));
  }

 private:
  // Null if there is none.
  [[nodiscard]] Result<Json> find(const RecordName& name) const {
    Result<Json> secret = client_.get(kube::secrets, {ns_, name.text()});
    if (failed_with(secret, Code::not_found)) return Json();
    return secret;
  }

  static std::string bytes_in(const Json& secret) { return secret_entry(secret, "record"); }

  [[nodiscard]] Json secret_for(const RecordName& name, std::string_view bytes) const {
    Json secret = kube::secrets.stub({ns_, name.text()});
    secret["metadata"]["labels"][kind_label] = name.kind;
    if (name.kind == day_kind) secret["metadata"]["labels"][month_label] = name.id.substr(0, month_digits);
    secret["data"]["record"] = to_base64(bytes);
    return secret;
  }

  const kube::Client& client_;
  std::string ns_;
};

class FolderStore final : public Store {
 public:
  explicit FolderStore(fs::path folder) : folder_(std::move(folder)) {}

  [[nodiscard]] Result<std::string> get(const RecordName& name) const override {
    Result<std::string> bytes = read_file(path_of(name));
    if (failed_with(bytes, Code::not_found)) return std::string();
    return bytes;
  }

  [[nodiscard]] Result<StringMap> list(std::string_view kind, std::optional<Day> since) const override {
    StringMap records;
    const std::string prefix = RecordName{kind}.text();
    for (const fs::path& path : entries_of(folder_)) {
      const std::string stem = path.stem();
      if (path.extension() != ".gz" || !stem.starts_with(prefix)) continue;
      const RecordName name{kind, stem.substr(prefix.size())};
      if (!since || name.id < format_day(*since)) records[name.id] = TRY(get(name));
    }
    return records;
  }

  [[nodiscard]] Result<> put(const RecordName& name, std::string_view bytes) const override {
    TRY(make_folders(folder_));
    return write_file(path_of(name), bytes, 0600);
  }

  [[nodiscard]] Result<> update(const RecordName& name, const Change& change) const override {
    TRY(make_folders(folder_));
    const FileLock lock = TRY(FileLock::acquire(folder_ / "lock"));
    const std::string bytes = TRY(change(TRY(get(name))));
    return bytes.empty() ? Result<>() : put(name, bytes);
  }

  [[nodiscard]] Result<> remove(const RecordName& name) const override {
    remove_tree(path_of(name));
    return {};
  }

 private:
  [[nodiscard]] fs::path path_of(const RecordName& name) const { return folder_ / (name.text() + ".gz"); }

  fs::path folder_;
};

}  // namespace

std::unique_ptr<Store> Store::in_secrets(const kube::Client& client, std::string ns) {
  return std::make_unique<SecretStore>(client, std::move(ns));
}

std::unique_ptr<Store> Store::in_folder(fs::path folder) { return std::make_unique<FolderStore>(std::move(folder)); }

}  // namespace davit::usage
