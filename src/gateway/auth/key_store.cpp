#include "gateway/auth/key_store.hpp"

#include <fcntl.h>

#include <algorithm>

#include "base/encoding.hpp"
#include "base/log.hpp"
#include "kube/control_loop.hpp"

namespace davit::gateway {
namespace {

constexpr int format = 1;
constexpr size_t spare_bytes = 8192;
constexpr Duration file_check_interval = 250ms;
constexpr std::string_view key_label = "davit.dev/key";
constexpr std::string_view install_secret_name = "davit-signing";

constexpr size_t secret_bytes = 32;

// Where no secret could be stored, one that only this process knows must do.
void publish_keys(const std::vector<ApiKey>& keys, AtomicValue<KeyRing>& ring, PeerOutbox& outbox,
                  std::string_view install_secret) {
  static const std::string own_secret = random_bytes(secret_bytes);
  ring.set(KeyRing(keys, ring.get().get(), install_secret.empty() ? own_secret : install_secret, outbox));
}

class KeyFile final : public KeyStore {
 public:
  explicit KeyFile(fs::path path) : path_(std::move(path)) {}

  [[nodiscard]] Result<std::vector<ApiKey>> list() const override {
    const Result<std::string> text = read_file(path_);
    if (!text) return fail(text.error()).next_step("make it with `davit keys create --keys {}`", path_.native());
    Result<std::vector<ApiKey>> keys = parse(*text);
    if (!keys) return fail(keys.error()).within(path_.native());
    return keys;
  }

  [[nodiscard]] Result<> save(const ApiKey& key) const override {
    const fs::path lock_path = path_.native() + ".lock";
    const FileLock lock = TRY(FileLock::acquire(lock_path));
    std::vector<ApiKey> keys = path_exists(path_) ? TRY(list()) : std::vector<ApiKey>();
    const auto earlier = std::ranges::find(keys, key.id, &ApiKey::id);
    (earlier == keys.end() ? keys.emplace_back() : *earlier) = key;
    const std::string secret = secret_in(read_file(path_).value_or(""));
    Json stored{{"format", format}, {"secret", secret.empty() ? to_hex(random_bytes(secret_bytes)) : secret}};
    for (const ApiKey& each : keys) stored["keys"].push_back(write_key(each));
    const std::string text = to_text(stored, 2) + '\n';
    // The lock's file holds room for the next copy, so that a key can be revoked on a full disk.
    const Descriptor reserve = TRY(open_file(lock_path, O_WRONLY | O_TRUNC));
    const Result<> written = write_file(path_, text, 0600);
    ::posix_fallocate(reserve.get(), 0, static_cast<off_t>(text.size() + spare_bytes));
    return written;
  }

  [[nodiscard]] Result<std::string> install_secret() const override {
    return fail(Code::misuse, "keys in a file cannot sign, since fixed back ends have no SageMaker routes");
  }

  Result<> publish_to(AtomicValue<KeyRing>& ring, PeerOutbox& outbox) override {
    std::string content = read_file(path_).value_or("");
    publish_keys(TRY(list()), ring, outbox, secret_in(content));
    watcher_ = std::jthread([this, &ring, &outbox, content](const std::stop_token& stop) mutable {
      while (sleep_for(file_check_interval, stop)) {
        if (std::string now = read_file(path_).value_or(""); std::exchange(content, now) == now) continue;
        // An editor that saves in place leaves the file empty for a moment, which must lock nobody out.
        const Result<std::vector<ApiKey>> keys =
            trim(content).empty() ? fail(Code::invalid, "it is empty or cannot be read") : parse(content);
        if (keys) {
          publish_keys(*keys, ring, outbox, secret_in(content));
        } else {
          log::warning("keeping the earlier keys: {}: {}", path_.native(), keys.error().message);
        }
      }
    });
    return {};
  }

 private:
  static std::string secret_in(std::string_view text) { return text_at(parse_json(text).value_or(Json()), "secret"); }

  static Result<std::vector<ApiKey>> parse(std::string_view text) {
    std::vector<ApiKey> keys;
    if (trim(text).empty()) return keys;
    const Json stored = TRY(parse_json(text));
    if (integer_at(stored, "format") != format || !at(stored, "keys").is_array()) {
      return fail(Code::invalid, "it is not a file of keys in format {}", format);
    }
    for (const Json& entry : list_at(stored, "keys")) keys.push_back(TRY(read_key(entry)));
    return keys;
  }

  fs::path path_;
  std::jthread watcher_;
};

class KeySecrets final : public KeyStore {
 public:
  KeySecrets(const kube::Client& client, std::string ns)
      : client_(client), query_{.ns = std::move(ns), .labels = std::string(key_label)} {}

  [[nodiscard]] Result<std::vector<ApiKey>> list() const override {
    std::vector<ApiKey> keys;
    TRY(client_.list(kube::secrets, query_, [&](const Json& secret) { add(secret, keys); }));
    return keys;
  }

  [[nodiscard]] Result<> save(const ApiKey& key) const override {
    Json secret = kube::secrets.stub({query_.ns, "davit-key-" + key.id});
    secret["metadata"]["labels"][key_label] = "true";
    secret["data"] = {{"format", to_base64(std::to_string(format))}, {"key", to_base64(to_text(write_key(key)))}};
    const Result<Json> written = client_.apply(kube::secrets, secret, "davit-keys");
    if (failed_with(written, Code::not_found)) {
      return fail(written.error()).next_step("name the namespace that Davit is installed in with -n");
    }
    TRY(written);
    return {};
  }

  [[nodiscard]] Result<std::string> install_secret() const override {
    Json wanted = kube::secrets.stub({query_.ns, std::string(install_secret_name)});
    if (const Result<Json> stored = client_.get(kube::secrets, key_of(wanted))) return secret_in(*stored);
    wanted["metadata"]["labels"][key_label] = "signing";
    wanted["data"]["secret"] = to_base64(random_bytes(secret_bytes));
    const Result<Json> made = client_.create(kube::secrets, wanted);
    return secret_in(TRY(failed_with(made, Code::already_exists) ? client_.get(kube::secrets, key_of(wanted)) : made));
  }

  Result<> publish_to(AtomicValue<KeyRing>& ring, PeerOutbox& outbox) override {
    const auto rebuild = [this, &ring, &outbox](const ObjectKey& /*key*/, const std::stop_token& /*stop*/) -> Result<> {
      std::vector<ApiKey> keys;
      for (const kube::Object& secret : cache_->all()) add(*secret, keys);
      const kube::Object signing = cache_->get({query_.ns, std::string(install_secret_name)});
      // A gateway may not get the Secret by name. If another has just made it, the watch brings it here again.
      const Result<std::string> secret = signing ? secret_in(*signing) : keys.empty() ? "" : install_secret();
      publish_keys(keys, ring, outbox, secret.value_or(""));
      if (!secret && secret.error().retryable()) return fail(secret.error());
      return {};
    };
    cache_.emplace(
        client_, kube::secrets,
        kube::Cache<Json>::Options{.query = query_, .on_change = [this](const Json& /*secret*/) { queue_.add({}); }});
    loop_.emplace(queue_, kube::ControlLoop::Options{.name = "keys", .caches = {&*cache_}, .reconcile = rebuild});
    queue_.add({});
    return {};
  }

 private:
  static std::string secret_in(const Json& secret) { return from_base64(text_at(secret, "data.secret")).value_or(""); }

  static Result<ApiKey> key_in(const Json& secret) {
    if (from_base64(text_at(secret, "data.format")).value_or("") != std::to_string(format)) {
      return fail(Code::invalid, "it is not a key in format {}", format)
          .next_step("if a newer Davit wrote it, upgrade");
    }
    return read_key(parse_json(from_base64(text_at(secret, "data.key")).value_or("")).value_or(Json()));
  }

  // A key that cannot be read counts as revoked, which neither admits its holder nor leaves a loopback listener open.
  static void add(const Json& secret, std::vector<ApiKey>& keys) {
    if (name_of(secret) == install_secret_name) return;
    const Result<ApiKey> key = key_in(secret);
    if (!key) log::warning("the Secret {} is ignored: {}", key_of(secret).text(), key.error().text());
    keys.push_back(key.value_or(ApiKey{.id = name_of(secret), .revoked = true}));
  }

  const kube::Client& client_;
  kube::Query query_;
  kube::WorkQueue queue_;
  std::optional<kube::Cache<Json>> cache_;
  std::optional<kube::ControlLoop> loop_;
};

}  // namespace

std::unique_ptr<KeyStore> KeyStore::in_file(fs::path path) { return std::make_unique<KeyFile>(std::move(path)); }

std::unique_ptr<KeyStore> KeyStore::in_secrets(const kube::Client& client, std::string ns) {
  return std::make_unique<KeySecrets>(client, std::move(ns));
}

}  // namespace davit::gateway
