#include <algorithm>

#include "base/pattern.hpp"
#include "cli/commands/commands.hpp"
#include "cli/support/api_options.hpp"
#include "cli/support/output.hpp"
#include "gateway/auth/key_store.hpp"

namespace davit::cli {
namespace {

using gateway::ApiKey;
using gateway::KeyStore;

struct KeyLocation {
  ApiOptions connection;
  std::string file;

  void add_options(Command& command) {
    command.heading("Where keys are kept");
    command.option("--keys", file, "In this file, for `davit gateway --backend`").shown_as("FILE");
    command.option("--kubeconfig", connection.kubeconfig, "Or behind this API").shown_as("FILE");
    command.option("-n,--namespace", connection.ns, "The namespace that Davit is installed in (default: davit-system)")
        .shown_as("NAME");
  }

  [[nodiscard]] Result<> with_store(const std::function<Result<>(const KeyStore&)>& work) const {
    if (!file.empty()) return work(*KeyStore::in_file(file));
    const std::string ns = connection.own_namespace(TRY(connection.load()));
    return connection.with_client([&](const kube::Client& client) { return work(*KeyStore::in_secrets(client, ns)); });
  }
};

Json without_hash(const ApiKey& key) {
  Json shown = gateway::write_key(key);
  shown.erase("tokenSha256");
  return shown;
}

struct CreateKey {
  KeyLocation place;
  ApiKey key{.team = "default"};
  std::string format;

  Result<> run() {
    if (!matches_pattern(key.team, R"(^\w[-\w.]{0,62}$)")) {
      return fail(Code::misuse, "a team's name is up to 63 letters, digits, '-', '_' and '.'");
    }
    const std::string token = gateway::issue(key);
    TRY(place.with_store([this](const KeyStore& store) { return store.save(key); }));
    Json shown = without_hash(key);
    shown["token"] = token;
    print(format.empty() ? token + '\n' : format_object(shown, format));
    fmt::print(stderr, "Created the key {} for the team {}. Its token is not shown again.\n", key.id, key.team);
    return {};
  }
};

struct ListKeys {
  KeyLocation place;
  std::string format;

  [[nodiscard]] Result<> run() const {
    return place.with_store([this](const KeyStore& store) -> Result<> {
      std::vector<ApiKey> keys = TRY(store.list());
      std::ranges::stable_sort(keys, {}, &ApiKey::created);
      const auto limit = [](std::uint32_t amount) { return amount == 0 ? "-" : std::to_string(amount); };
      const auto granted = [](const Strings& names) { return names.empty() ? "*" : join(names, ","); };
      std::vector<Strings> rows{{"ID", "TEAM", "STATE", "NAMESPACES", "MODELS", "AT ONCE", "REQUESTS/MIN", "TOKENS/MIN",
                                 "PRIORITY", "CREATED"}};
      Json shown = Json::array();
      for (const ApiKey& key : keys) {
        rows.push_back({key.id, key.team, key.revoked ? "revoked" : "active", granted(key.namespaces),
                        granted(key.models), limit(key.max_concurrency), limit(key.requests_per_minute),
                        limit(key.tokens_per_minute), std::to_string(key.priority), key.created});
        shown.push_back(without_hash(key));
      }
      print(format.empty() ? format_table(rows) : format_object(shown, format));
      return {};
    });
  }
};

// `name` is a key's id, or its token.
Result<ApiKey> find_key(const KeyStore& store, std::string_view name) {
  const std::string_view id = gateway::id_in(name).empty() ? name : gateway::id_in(name);
  const std::vector<ApiKey> keys = TRY(store.list());
  if (const auto key = std::ranges::find(keys, id, &ApiKey::id); key != keys.end()) return *key;
  return fail(Code::not_found, "there is no key {}", id).next_step("`davit keys list` shows the ids");
}

struct RevokeKey {
  KeyLocation place;
  std::string name;

  [[nodiscard]] Result<> run() const {
    return place.with_store([this](const KeyStore& store) -> Result<> {
      ApiKey key = TRY(find_key(store, name));
      key.revoked = true;
      TRY(store.save(key));
      print_line(fmt::format("key {} revoked", key.id));
      return {};
    });
  }
};

struct Aws {
  KeyLocation place;
  std::string name;
  std::string format;

  [[nodiscard]] Result<> run() const {
    return place.with_store([this](const KeyStore& store) -> Result<> {
      const ApiKey key = TRY(find_key(store, name));
      if (key.revoked) return fail(Code::invalid, "the key {} is revoked", key.id);
      const std::string secret = gateway::signing_key_of(key, TRY(store.install_secret()));
      print(format.empty()
                ? fmt::format("export AWS_ACCESS_KEY_ID={} AWS_SECRET_ACCESS_KEY={}\n", key.id, secret)
                : format_object({{"Version", 1}, {"AccessKeyId", key.id}, {"SecretAccessKey", secret}}, format));
      return {};
    });
  }
};

}  // namespace

void add_keys(Command& davit) {
  Command keys = davit.add("keys", "Create, list and revoke callers' keys");

  Command command = keys.add("create", "Make a key, and print its token",
                             "davit keys create --team search --grant-model chat --requests-per-minute 600");
  auto& create = command.runs<CreateKey>();
  command.option("--team", create.key.team, "Whom its use is counted for").shown_as("NAME");
  command.option("--grant-namespace", create.key.namespaces, "Only models in this namespace; may be repeated")
      .shown_as("NAME");
  command.option("--grant-model", create.key.models, "Only this model; may be repeated").shown_as("NAME");
  command.number("--max-concurrent", create.key.max_concurrency, 1, INT32_MAX, "Requests at once");
  command.number("--requests-per-minute", create.key.requests_per_minute, 1, INT32_MAX, "Requests a minute");
  command.number("--tokens-per-minute", create.key.tokens_per_minute, 1, INT32_MAX,
                 "Prompt and output tokens a minute");
  command.number("--priority", create.key.priority, -1000, 1000, "Higher goes first in a queue");
  command.option("-o,--output", create.format, "Print the whole key").one_of({"json", "yaml"});
  create.place.add_options(command);

  command = keys.add("list", "Show the keys, without their tokens", "davit keys list -o json");
  auto& list = command.runs<ListKeys>();
  command.option("-o,--output", list.format, "The format").one_of({"json", "yaml"});
  list.place.add_options(command);

  command =
      keys.add("aws", "Print a key as credentials for SageMaker's clients", "eval $(davit keys aws 3f9a1c27b04e)");
  auto& aws = command.runs<Aws>();
  command.option("ID", aws.name, "The key's id, or its token").shown_as("").required();
  command.option("-o,--output", aws.format, "Print them as a credential_process does").one_of({"json"});
  aws.place.add_options(command);

  command = keys.add("revoke", "Refuse a key from now on", "davit keys revoke 3f9a1c27b04e");
  auto& revoke = command.runs<RevokeKey>();
  command.option("ID", revoke.name, "The key's id, or its token").shown_as("").required();
  revoke.place.add_options(command);
}

}  // namespace davit::cli
