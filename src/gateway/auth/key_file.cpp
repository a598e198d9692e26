#include <fcntl.h>

#include <algorithm>

#include "base/encoding.hpp"
#include "base/log.hpp"
#include "gateway/auth/key_store.hpp"

namespace davit::gateway {
namespace {

constexpr size_t spare_bytes = 8192;
constexpr Duration file_check_interval = 250ms;

class KeyFile final : public KeyStore {
 public:
  explicit KeyFile(fs::path path) : path_(std::move(path)) {}

  [[nodiscard]] Result<std::vector<ApiKey>> list() const override { return TRY(read()).keys; }
  [[nodiscard]] Result<std::vector<Team>> list_teams() const override { return TRY(read()).teams; }

  [[nodiscard]] Result<> add(const ApiKey& key) const override {
    return update([&](Content& content) -> Result<> {
      content.keys.push_back(key);
      return {};
    });
  }

  [[nodiscard]] Result<> edit(std::string_view id, const std::function<Result<>(ApiKey&)>& change) const override {
    TRY(read());
    return update([&](Content& content) -> Result<> {
      const auto key = std::ranges::find(content.keys, id, &ApiKey::id);
      if (key == content.keys.end()) return no_such_key(id);
      return change(*key);
    });
  }

  [[nodiscard]] Result<> edit_team(const std::string& name,
                                   const std::function<Result<>(Team&)>& change) const override {
    return update([&](Content& content) {
      const auto team = std::ranges::find(content.teams, name, &Team::name);
      return change(team == content.teams.end() ? content.teams.emplace_back(name) : *team);
    });
  }

  [[nodiscard]] Result<> remove_team(const std::string& name) const override {
    return update([&](Content& content) -> Result<> {
      if (std::erase_if(content.teams, [&](const Team& team) { return team.name == name; }) > 0) return {};
      return no_such_team(name);
    });
  }

  [[nodiscard]] Result<std::string> install_secret() const override {
    return fail(Code::misuse, "keys in a file cannot sign, since fixed back ends have no SageMaker routes");
  }

  Result<> publish_to(KeyOutput output) override {
    std::string text = read_file(path_).value_or("");
    const Content first = TRY(read());
    output.publish(first.keys, first.teams, first.secret);
    watcher_ = std::jthread([this, output, text](const std::stop_token& stop) mutable {
      while (sleep_for(file_check_interval, stop)) {
        if (std::string now = read_file(path_).value_or(""); std::exchange(text, now) == now) continue;
        // An editor that saves in place leaves the file empty for a moment, which must lock nobody out.
        const Result<Content> content =
            trim(text).empty() ? fail(Code::invalid, "it is empty or cannot be read") : parse(text);
        if (content) {
          output.publish(content->keys, content->teams, content->secret);
        } else {
          log::warning("keeping the earlier keys: {}: {}", path_.native(), content.error().message);
        }
      }
    });
    return {};
  }

 private:
  struct Content {
    std::string secret;
    std::vector<ApiKey> keys;
    std::vector<Team> teams;
  };

  static Result<Content> parse(std::string_view text) {
    if (trim(text).empty()) return Content();
    const Json stored = TRY(parse_json(text));
    const bool has_lists = at(stored, "keys").is_array() && (!stored.contains("teams") || stored["teams"].is_array());
    if (integer_at(stored, "format") != key_format || !has_lists) {
      return fail(Code::invalid, "it is not a file of keys in format {}", key_format);
    }
    Content content{text_at(stored, "secret")};
    for (const Json& entry : list_at(stored, "keys")) content.keys.push_back(TRY(read_key(entry)));
    for (const Json& entry : list_at(stored, "teams")) content.teams.push_back(TRY(read_team(entry)));
    return content;
  }

  [[nodiscard]] Result<Content> read() const {
    const Result<std::string> text = read_file(path_);
    if (!text) return fail(text.error()).next_step("make it with `davit keys create --keys {}`", path_.native());
    Result<Content> content = parse(*text);
    if (!content) return fail(content.error()).within(path_.native());
    return content;
  }

  [[nodiscard]] Result<> update(const std::function<Result<>(Content&)>& change) const {
    const fs::path lock_path = path_.native() + ".lock";
    const FileLock lock = TRY(FileLock::acquire(lock_path));
    Content content = path_exists(path_) ? TRY(read()) : Content();
    TRY(change(content));
    if (content.secret.empty()) content.secret = to_hex(random_bytes(install_secret_bytes));
    Json stored{{"format", key_format}, {"secret", content.secret}, {"keys", Json::array()}};
    for (const ApiKey& key : content.keys) stored["keys"].push_back(write_key(key));
    for (const Team& team : content.teams) stored["teams"].push_back(write_team(team));
    const std::string text = to_text(stored, 2) + '\n';
    // The lock's file holds room for the next copy, so that a key can be revoked on a full disk.
    const Descriptor reserve = TRY(open_file(lock_path, O_WRONLY | O_TRUNC));
    const Result<> written = write_file(path_, text, 0600);
    ::posix_fallocate(reserve.get(), 0, static_cast<off_t>(text.size() + spare_bytes));
    return written;
  }

  fs::path path_;
  std::jthread watcher_;
};

}  // namespace

std::unique_ptr<KeyStore> KeyStore::in_file(fs::path path) { return std::make_unique<KeyFile>(std::move(path)); }

}  // namespace davit::gateway
