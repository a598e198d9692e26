#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "base/log.hpp"
#include "base/yaml.hpp"
#include "gateway/auth/key_store.hpp"
#include "kube/control_loop.hpp"

namespace davit::gateway {
namespace {

constexpr std::string_view install_secret_name = "davit-signing";

// How a key or a team stands in a Secret.
template <class T>
struct SecretForm {
  std::string_view label;
  // Its entry in the data, which is also the word for it.
  std::string_view entry;
  Result<T> (*read)(const Json&);
  Json (*write)(const T&);

  [[nodiscard]] Result<Json> fields_in(const Json& secret) const {
    const std::vector<yaml::Document> documents = TRY(yaml::parse(secret_entry(secret, entry), entry));
    return documents.empty() ? Json() : documents.front().value;
  }

  [[nodiscard]] Result<T> read_from(const Json& secret) const {
    if (trim(secret_entry(secret, "format")) != std::to_string(key_format)) {
      return fail(Code::invalid, "it is not a {} in format {}", entry, key_format)
          .next_step("if a newer Davit wrote it, upgrade");
    }
    return read(TRY(fields_in(secret)));
  }

  void write_to(Json& secret, const T& value) const {
    secret["metadata"]["labels"][label] = "true";
    secret["data"]["format"] = to_base64(std::to_string(key_format));
    secret["data"][entry] = to_base64(to_text(write(value)));
  }
};

constexpr SecretForm<ApiKey> key_form{"davit.dev/key", "key", read_key, write_key};
constexpr SecretForm<Team> team_form{"davit.dev/team", "team", read_team, write_team};

void warn_of(const Json& secret, const Error& error) {
  log::warning("the Secret {} is ignored: {}", key_of(secret).text(), error.text());
}

// A key that cannot be read counts as revoked, which neither admits its holder nor leaves a loopback listener open.
void add_key(const Json& secret, std::vector<ApiKey>& keys) {
  if (name_of(secret) == install_secret_name) return;
  const Result<ApiKey> key = key_form.read_from(secret);
  if (!key) warn_of(secret, key.error());
  keys.push_back(key.value_or(ApiKey{.id = name_of(secret), .revoked = true}));
}

// A slip in a team's Secret must not lift its limits. The last good ones hold, and without any it admits no one.
// `known` has those by the Secret's name.
void add_team(const Json& secret, std::map<std::string, Team>& known, std::vector<Team>& teams) {
  const Result<Team> team = team_form.read_from(secret);
  if (team) return teams.push_back(known[name_of(secret)] = *team);
  warn_of(secret, team.error());
  if (known.contains(name_of(secret))) return teams.push_back(known.at(name_of(secret)));
  const std::string name = text_at(team_form.fields_in(secret).value_or(Json()), "name");
  if (!name.empty()) teams.push_back({name, {.fault = team.error().text()}});
}

std::string secret_in(const Json& secret) { return secret_entry(secret, "secret"); }

Result<> explain_write(const Result<Json>& written) {
  if (failed_with(written, Code::not_found)) {
    return fail(written.error()).next_step("name the namespace that Davit is installed in with -n");
  }
  if (failed_with(written, Code::conflict)) return fail(written.error()).next_step("run the command again");
  TRY(written);
  return {};
}

class KeySecrets final : public KeyStore {
 public:
  KeySecrets(const kube::Client& client, std::string ns) : client_(client), ns_(std::move(ns)) {}

  [[nodiscard]] Result<std::vector<ApiKey>> list() const override {
    std::vector<ApiKey> keys;
    TRY(client_.list(kube::secrets, query_for(key_form), [&](const Json& secret) { add_key(secret, keys); }));
    return keys;
  }

  [[nodiscard]] Result<std::vector<Team>> list_teams() const override {
    std::vector<Team> teams;
    std::map<std::string, Team> none;
    TRY(client_.list(kube::secrets, query_for(team_form), [&](const Json& secret) { add_team(secret, none, teams); }));
    return teams;
  }

  [[nodiscard]] Result<> add(const ApiKey& key) const override {
    Json secret = kube::secrets.stub({ns_, "davit-key-" + key.id});
    key_form.write_to(secret, key);
    return explain_write(client_.apply(kube::secrets, secret, "davit-keys"));
  }

  [[nodiscard]] Result<> edit(std::string_view id, const std::function<Result<>(ApiKey&)>& change) const override {
    Json secret = TRY(find(key_form, &ApiKey::id, id));
    if (secret.is_null()) return no_such_key(id);
    ApiKey key = TRY(key_form.read_from(secret));
    TRY(change(key));
    key_form.write_to(secret, key);
    return explain_write(client_.replace(kube::secrets, secret));
  }

  [[nodiscard]] Result<> edit_team(const std::string& name,
                                   const std::function<Result<>(Team&)>& change) const override {
    Json secret = TRY(find(team_form, &Team::name, name));
    const bool is_new = secret.is_null();
    Team team = is_new ? Team{name} : TRY(team_form.read_from(secret));
    TRY(change(team));
    // A team's name may have capitals, which a Secret's may not.
    if (is_new) secret = kube::secrets.stub({ns_, "davit-team-" + sha256_hex(name).substr(0, 12)});
    team_form.write_to(secret, team);
    return explain_write(is_new ? client_.create(kube::secrets, secret) : client_.replace(kube::secrets, secret));
  }

  [[nodiscard]] Result<> remove_team(const std::string& name) const override {
    const Json secret = TRY(find(team_form, &Team::name, name));
    if (secret.is_null()) return no_such_team(name);
    return kube::ignore_missing(client_.remove(kube::secrets, key_of(secret)));
  }

  [[nodiscard]] Result<std::string> install_secret() const override {
    Json wanted = kube::secrets.stub({ns_, std::string(install_secret_name)});
    if (const Result<Json> stored = client_.get(kube::secrets, key_of(wanted))) return secret_in(*stored);
    wanted["metadata"]["labels"][key_form.label] = "signing";
    wanted["data"]["secret"] = to_base64(random_bytes(install_secret_bytes));
    const Result<Json> made = client_.create(kube::secrets, wanted);
    return secret_in(TRY(failed_with(made, Code::already_exists) ? client_.get(kube::secrets, key_of(wanted)) : made));
  }

  Result<> publish_to(KeyOutput output) override {
    const auto rebuild = [this, output](const ObjectKey& /*key*/, const std::stop_token& /*stop*/) -> Result<> {
      std::vector<ApiKey> keys;
      std::vector<Team> teams;
      for (const kube::Object& secret : keys_->all()) add_key(*secret, keys);
      for (const kube::Object& secret : teams_->all()) add_team(*secret, known_teams_, teams);
      std::erase_if(known_teams_, [this](const auto& entry) { return !teams_->get({ns_, entry.first}); });
      const kube::Object signing = keys_->get({ns_, std::string(install_secret_name)});
      const bool needs_secret = !keys.empty() || output.has_sign_in;
      const Result<std::string> secret = signing ? secret_in(*signing) : needs_secret ? install_secret() : "";
      output.publish(keys, teams, secret.value_or(""));
      if (!secret && secret.error().retryable()) return fail(secret.error());
      return {};
    };
    const auto on_change = [this](const Json& /*secret*/) { queue_.add({}); };
    keys_.emplace(client_, kube::secrets, kube::CacheOptions<Json>{query_for(key_form), on_change});
    teams_.emplace(client_, kube::secrets, kube::CacheOptions<Json>{query_for(team_form), on_change});
    loop_.emplace(queue_,
                  kube::ControlLoop::Options{.name = "keys", .caches = {&*keys_, &*teams_}, .reconcile = rebuild});
    queue_.add({});
    return {};
  }

 private:
  template <class T>
  [[nodiscard]] kube::Query query_for(const SecretForm<T>& form) const {
    return {ns_, std::string(form.label)};
  }

  // One that was declared by hand can have any name. Null if there is none.
  template <class T>
  [[nodiscard]] Result<Json> find(const SecretForm<T>& form, std::string T::* field, std::string_view wanted) const {
    Json found;
    TRY(client_.list(kube::secrets, query_for(form), [&](const Json& secret) {
      if (const Result<T> value = form.read_from(secret); value && (*value).*field == wanted) found = secret;
    }));
    return found;
  }

  const kube::Client& client_;
  std::string ns_;
  std::map<std::string, Team> known_teams_;
  kube::WorkQueue queue_;
  std::optional<kube::Cache<Json>> keys_;
  std::optional<kube::Cache<Json>> teams_;
  std::optional<kube::ControlLoop> loop_;
};

}  // namespace

std::unique_ptr<KeyStore> KeyStore::in_secrets(const kube::Client& client, std::string ns) {
  return std::make_unique<KeySecrets>(client, std::move(ns));
}

Json secret_for_key(const ApiKey& key, const std::string& ns) {
  Json secret = kube::secrets.stub({ns, "davit-key-" + key.id});
  secret["metadata"]["labels"][key_form.label] = "true";
  secret["stringData"] = {{"format", std::to_string(key_format)}, {"key", yaml::write(write_key(key))}};
  return secret;
}

}  // namespace davit::gateway
