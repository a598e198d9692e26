#include "cli/daemons/installation.hpp"

#include "api/endpoint.hpp"
#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "base/log.hpp"
#include "gateway/auth/key_store.hpp"

namespace davit::cli {
namespace {

// On the first token's Secret until its key is on record.
constexpr std::string_view unrecorded_annotation = "davit.dev/unrecorded";

Json token_secret(const ObjectKey& key, const std::string& token) {
  Json secret = kube::secrets.stub(key);
  secret["data"]["token"] = to_base64(token);
  return secret;
}

std::string token_in(const Json& secret) { return secret_entry(secret, "token"); }

// Gives the one that stands afterwards, which may be another operator's.
Result<Json> create_unless_present(const kube::Client& client, const Json& secret) {
  Result<Json> present = client.get(kube::secrets, key_of(secret));
  if (!failed_with(present, Code::not_found)) return present;
  Result<Json> made = client.create(kube::secrets, secret);
  return failed_with(made, Code::already_exists) ? client.get(kube::secrets, key_of(secret)) : made;
}

}  // namespace

void Installation::add_options(Command& command) {
  command.heading("What the chart leaves to the operator");
  command.flag("--install-crds", installs_crds, "Install the CRDs that the cluster lacks, and upgrade Davit's own");
  command
      .option("--experimental-pool-plural", apis.pool_plural, "The CRD to install for the experimental InferencePool")
      .one_of({"llmserverpools", "inferencepools"});
  command.option("--release", release, "Make the Secrets NAME-metrics and NAME-agent, unless they exist")
      .shown_as("NAME");
  command.flag("--first-key", makes_first_key, "If there has never been a key, put one in the Secret NAME-first-token");
}

std::vector<ObjectKey> Installation::token_secrets() const {
  if (release.empty()) return {};
  std::vector<ObjectKey> keys{{own_ns, release + "-metrics"}};
  if (apis.caches) keys.insert(keys.end(), {{agent_ns, release + "-metrics"}, {agent_ns, release + "-agent"}});
  return keys;
}

Result<> Installation::complete(const kube::Client& client) const {
  if (installs_crds) TRY(install_crds(client, apis, own_ns));
  if (makes_first_key) TRY(ensure_first_key(client));
  // These come last, since the gateways cannot start without them. Those of one name hold one token.
  StringMap tokens;
  for (const ObjectKey& key : token_secrets()) {
    std::string& token = tokens.try_emplace(key.name, to_hex(random_bytes(24))).first->second;
    token = token_in(TRY(create_unless_present(client, token_secret(key, token))));
  }
  return {};
}

Result<> Installation::prepare(const kube::Client& client) const {
  if (installs_crds) TRY(install_crds(client, apis, own_ns));
  // Helm removes what an earlier chart held and this one does not, unless it is marked.
  for (const ObjectKey& key : token_secrets()) {
    const Json mark{{"metadata", {{"annotations", {{"helm.sh/resource-policy", "keep"}}}}}};
    TRY(kube::ignore_missing(client.merge_patch(kube::secrets, key, mark)));
  }
  // Server-side apply resets a count that leaves the chart, unless another manager has it too.
  const Result<Json> scale = client.get(kube::deployments, {own_ns, gateways}, "scale");
  if (failed_with(scale, Code::not_found)) return {};
  Json same = kube::Resource{"autoscaling/v1", "Scale"}.stub({own_ns, gateways});
  same["spec"]["replicas"] = integer_at(TRY(scale), "spec.replicas");
  TRY(client.apply(kube::deployments, same, api::scale_manager, "scale"));
  return {};
}

// The token is stored first, so an operator that stops halfway leaves no key whose token is lost.
Result<> Installation::ensure_first_key(const kube::Client& client) const {
  const std::unique_ptr<gateway::KeyStore> keys = gateway::KeyStore::in_secrets(client, own_ns);
  const ObjectKey name{own_ns, release + "-first-token"};
  gateway::ApiKey key{.team = "admin"};
  Json wanted = token_secret(name, gateway::issue(key));
  wanted["metadata"]["annotations"][unrecorded_annotation] = "true";
  const std::vector<gateway::ApiKey> known = TRY(keys->list());
  const Json secret = TRY(known.empty() ? create_unless_present(client, wanted)
                                        : kube::null_if_hidden(client.get(kube::secrets, name)));
  if (annotation_of(secret, unrecorded_annotation).empty()) return {};

  const std::string token = token_in(secret);
  key.id = gateway::id_in(token);
  key.token_hash = sha256_hex(token);
  if (std::ranges::count(known, key.id, &gateway::ApiKey::id) == 0) TRY(keys->add(key));
  TRY(client.merge_patch(kube::secrets, name, {{"metadata", {{"annotations", {{unrecorded_annotation, nullptr}}}}}}));
  log::info("the first key is in the Secret {}", name.text());
  return {};
}

}  // namespace davit::cli
