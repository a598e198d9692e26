#include <algorithm>

#include "base/encoding.hpp"
#include "cli/commands/commands.hpp"
#include "cli/commands/keys/key_options.hpp"
#include "cli/support/key_location.hpp"
#include "cli/support/output.hpp"
#include "usage/journal.hpp"

namespace davit::cli {
namespace {

using gateway::ApiKey;
using Stores = KeyLocation::Stores;

Json without_hashes(const ApiKey& key) {
  Json shown = gateway::describe_key(key);
  shown.erase("tokenSha256");
  shown.erase("previousTokenSha256");
  return shown;
}

void print_token(const ApiKey& key, const std::string& token, const std::string& format) {
  Json shown = without_hashes(key);
  if (!token.empty()) shown["token"] = token;
  print(!format.empty() ? format_object(shown, format) : token.empty() ? "" : token + '\n');
}

// A key is named by its id, or by its token.
std::string_view id_of(std::string_view name) { return gateway::id_in(name).empty() ? name : gateway::id_in(name); }

Result<> check_not_revoked(const ApiKey& key) {
  if (key.revoked) return fail(Code::invalid, "the key {} is revoked", key.id);
  return {};
}

struct CreateKey {
  KeyLocation place;
  KeyOptions options{.team = "default"};
  std::string token_hash;
  bool only_prints_manifest = false;
  std::string format;

  [[nodiscard]] Result<> run() const {
    ApiKey key;
    TRY(options.apply_to(key));
    std::string token = gateway::issue(key);
    if (!token_hash.empty()) {
      key.token_hash = lowercase(token_hash);
      if (!is_hex(key.token_hash, 64)) return fail(Code::misuse, "--token-sha256 takes 64 hexadecimal digits");
      token.clear();
    }
    if (only_prints_manifest) return print_manifest(key, token);
    TRY(place.with_stores([&](const Stores& stores) -> Result<> {
      TRY(stores.keys.add(key));
      if (stores.client != nullptr) warn_of_idle_grants(key, *stores.client);
      return {};
    }));
    print_token(key, token, format);
    fmt::print(stderr, "Created the key {} for the team {}.{}\n", key.id, key.team,
               token.empty() ? "" : " Its token is not shown again.");
    return {};
  }

  [[nodiscard]] Result<> print_manifest(const ApiKey& key, const std::string& token) const {
    if (!place.file.empty()) return fail(Code::misuse, "--manifest prints a Secret, so it does not go with --keys");
    const std::string ns = place.connection.ns.empty() ? std::string(system_namespace) : place.connection.ns;
    print(format_object(gateway::secret_for_key(key, ns), format.empty() ? "yaml" : format));
    if (!token.empty()) fmt::print(stderr, "The token of the key {} is not shown again: {}\n", key.id, token);
    return {};
  }
};

Strings key_cells(const ApiKey& key, const usage::Spending& spending) {
  const auto granted = [](const Strings& names) { return names.empty() ? "*" : join(names, ","); };
  const std::string_view state = key.revoked ? "revoked" : key.has_expired() ? "expired" : "active";
  Strings row{key.id, key.team, std::string(state), granted(key.namespaces), granted(key.models)};
  std::ranges::move(limit_cells(key.limits, spending), std::back_inserter(row));
  const bool was_used = spending.last_used != WallTime();
  row.insert(row.end(), {std::to_string(key.priority), key.created, key.expires ? format_time(*key.expires) : "-",
                         was_used ? format_duration(WallClock::now() - spending.last_used) + " ago" : "never",
                         key.name.empty() ? "-" : key.name});
  return row;
}

struct ListKeys {
  KeyLocation place;
  std::string format;

  [[nodiscard]] Result<> run() const {
    return place.with_stores([this](const Stores& stores) -> Result<> {
      std::vector<ApiKey> keys = TRY(stores.keys.list());
      std::ranges::stable_sort(keys, {}, &ApiKey::created);
      // Usage that cannot be read must not keep anyone from finding a key to revoke.
      const Result<usage::SpendingByAccount> stored = usage::read_spending(stores.usage, warn_of_damage);
      if (!stored) fmt::print(stderr, "warning: use is not shown: {}\n", printable(stored.error().text()));
      usage::SpendingByAccount spending = stored.value_or(usage::SpendingByAccount());

      std::vector<Strings> rows{{"ID", "TEAM", "STATE", "NAMESPACES", "MODELS"}};
      std::ranges::copy(limit_headings, std::back_inserter(rows.front()));
      rows.front().insert(rows.front().end(), {"PRIORITY", "CREATED", "EXPIRES", "LAST USED", "NAME"});
      Json shown = Json::array();
      for (const ApiKey& key : keys) {
        const WallTime used = spending[key.id].last_used;
        rows.push_back(key_cells(key, spending[key.id]));
        shown.emplace_back(without_hashes(key))["lastUsed"] = used == WallTime() ? Json() : Json(format_time(used));
      }
      print(format.empty() ? format_table(rows) : format_object(shown, format));
      return {};
    });
  }
};

// A command about one key.
struct KeyCommand {
  KeyLocation place;
  std::string name;

  void add_options(Command& command) {
    command.option("ID", name, "The key's id, or its token").shown_as("").required();
    place.add_options(command);
  }

  // Gives the key as it is afterwards.
  [[nodiscard]] Result<ApiKey> edit(const std::function<Result<>(ApiKey&)>& change, bool checks_grants = false) const {
    ApiKey edited;
    TRY(place.with_stores([&](const Stores& stores) -> Result<> {
      TRY(stores.keys.edit(id_of(name), [&](ApiKey& key) {
        Result<> changed = change(key);
        edited = key;
        return changed;
      }));
      if (checks_grants && stores.client != nullptr) warn_of_idle_grants(edited, *stores.client);
      return {};
    }));
    return edited;
  }
};

struct EditKey : KeyCommand {
  KeyOptions options;

  [[nodiscard]] Result<> run() const {
    const bool checks_grants = !options.models.empty() || !options.namespaces.empty();
    const ApiKey key = TRY(edit([this](ApiKey& stored) { return options.apply_to(stored); }, checks_grants));
    print_line(fmt::format("key {} edited", key.id));
    return {};
  }
};

struct RotateKey : KeyCommand {
  Duration grace{};
  std::string format;

  [[nodiscard]] Result<> run() const {
    std::string token;
    const ApiKey key = TRY(edit([&](ApiKey& stored) {
      token = gateway::rotate(stored, grace);
      return check_not_revoked(stored);
    }));
    print_token(key, token, format);
    fmt::print(stderr, "Rotated the key {}. Its old token is refused from {}.\n", key.id,
               grace > 0s ? format_time(*key.previous_expires) : "now on");
    return {};
  }
};

struct RevokeKey : KeyCommand {
  [[nodiscard]] Result<> run() const {
    const ApiKey key = TRY(edit([](ApiKey& stored) -> Result<> {
      stored.revoked = true;
      return {};
    }));
    print_line(fmt::format("key {} revoked", key.id));
    return {};
  }
};

struct Aws : KeyCommand {
  std::string format;

  [[nodiscard]] Result<> run() const {
    return place.with_stores([this](const Stores& stores) -> Result<> {
      const std::vector<ApiKey> keys = TRY(stores.keys.list());
      const auto key = std::ranges::find(keys, id_of(name), &ApiKey::id);
      if (key == keys.end()) return gateway::no_such_key(id_of(name));
      TRY(check_not_revoked(*key));
      const std::string secret = gateway::signing_key_of(*key, key->rotations, TRY(stores.keys.install_secret()));
      print(format.empty()
                ? fmt::format("export AWS_ACCESS_KEY_ID={} AWS_SECRET_ACCESS_KEY={}\n", key->id, secret)
                : format_object({{"Version", 1}, {"AccessKeyId", key->id}, {"SecretAccessKey", secret}}, format));
      return {};
    });
  }
};

}  // namespace

void add_keys(Command& davit) {
  Command keys = davit.add("keys", "Create, change, rotate and revoke callers' keys");

  Command command = keys.add("create", "Make a key, and print its token",
                             "davit keys create --team search --grant-model chat --budget 5Mtokens/month");
  auto& create = command.runs<CreateKey>();
  create.options.add_options(command);
  command.option("--token-sha256", create.token_hash, "The hash of a long random token that you have made")
      .shown_as("HEX");
  command.flag("--manifest", create.only_prints_manifest, "Store nothing, and print a Secret that can be kept in Git");
  command.option("-o,--output", create.format, "Print the whole key").one_of({"json", "yaml"});
  create.place.add_options(command);

  command = keys.add("list", "Show the keys, without their tokens", "davit keys list -o json");
  auto& list = command.runs<ListKeys>();
  command.option("-o,--output", list.format, "The format").one_of({"json", "yaml"});
  list.place.add_options(command);

  command = keys.add("edit", "Change what the flags name", "davit keys edit 3f9a1c27b04e --expires-in 90d");
  auto& edit = command.runs<EditKey>();
  edit.options.add_options(command);
  edit.add_options(command);

  command = keys.add("rotate", "Give a key a new token, and print it", "davit keys rotate 3f9a1c27b04e --grace 1h");
  auto& rotate = command.runs<RotateKey>();
  command.option("--grace", rotate.grace, "For how long the old token still works");
  command.option("-o,--output", rotate.format, "Print the whole key").one_of({"json", "yaml"});
  rotate.add_options(command);

  command =
      keys.add("aws", "Print a key as credentials for SageMaker's clients", "eval $(davit keys aws 3f9a1c27b04e)");
  auto& aws = command.runs<Aws>();
  command.option("-o,--output", aws.format, "Print them as a credential_process does").one_of({"json"});
  aws.add_options(command);

  command = keys.add("revoke", "Refuse a key from now on", "davit keys revoke 3f9a1c27b04e");
  command.runs<RevokeKey>().add_options(command);
}

}  // namespace davit::cli
