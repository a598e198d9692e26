#include "controllers/engine_keys.hpp"

#include "api/pod.hpp"
#include "base/encoding.hpp"
#include "http/address.hpp"

namespace davit::controllers {
namespace {

constexpr Duration scrape_timeout = 3s;
// For a pod whose end nothing reports, as when it has left its pool.
constexpr Duration recheck_interval = 5min;

std::string entry_of(const Json& secret, std::string_view name) {
  return from_base64(text_at(member(at(secret, "data"), name))).value_or("");
}

ObjectKey pod_of(const Json& copy) {
  const std::string pod = entry_of(copy, "pod");
  return {std::string(cut(pod, '/').first), std::string(cut(pod, '/').second)};
}

bool is_current(const kube::Object& copy, const Json& pod, const Json& access) {
  return copy && entry_of(*copy, "uid") == uid_of(pod) && entry_of(*copy, "run") == text_at(access, "run");
}

}  // namespace

EngineKeys::EngineKeys(const kube::Client& client, std::string home_ns)
    : client_(client),
      home_ns_(std::move(home_ns)),
      copies_(client, kube::secrets,
              {.query = {home_ns_, std::string(api::engine_key_label)},
               .on_change = [this](const Json& copy) { queue_.add(pod_of(copy)); }}),
      loop_(queue_,
            {.name = "copying the engine's key of",
             .caches = {&copies_},
             .reconcile = [this](const ObjectKey& key, const std::stop_token& /*stop*/) { return reconcile(key); }}) {}

void EngineKeys::consider(const Json& pod) {
  const Json& access = at(pod, "spec.access");
  if (!access.contains("sources")) return;
  if (is_deleting(pod) || !is_current(copy_for(key_of(pod)), pod, access)) queue_.add(key_of(pod));
}

kube::Object EngineKeys::copy_for(const ObjectKey& pod) const {
  return copies_.get({home_ns_, api::engine_key_name(pod)});
}

Result<> EngineKeys::reconcile(const ObjectKey& key) {
  const kube::Object copy = copy_for(key);
  const std::vector<Json> pods = TRY(client_.list(kube::pods, {.ns = key.ns, .fields = "metadata.name=" + key.name}));
  const Json access = pods.empty() || api::has_ended(pods.front()) ? Json() : api::summarise_access(pods.front());
  if (!access.contains("sources")) {
    return copy ? kube::ignore_missing(client_.remove(kube::secrets, key_of(*copy))) : Result<>();
  }
  const Json& pod = pods.front();
  queue_.add(key, is_deleting(pod) ? 2s : recheck_interval);
  if (is_deleting(pod) || is_current(copy, pod, access)) return {};

  Json wanted = kube::secrets.stub({home_ns_, api::engine_key_name(key)});
  wanted["metadata"]["labels"][api::engine_key_label] = "true";
  wanted["data"] = {{"pod", to_base64(key.text())},
                    {"uid", to_base64(uid_of(pod))},
                    {"run", to_base64(text_at(access, "run"))},
                    {"key", to_base64(TRY(read_key(key.ns, access)))}};
  TRY(copy ? client_.replace(kube::secrets, wanted) : client_.create(kube::secrets, wanted));
  return {};
}

// Empty if none of the sources has it.
Result<std::string> EngineKeys::read_key(const std::string& ns, const Json& access) const {
  for (const Json& source : list_at(access, "sources")) {
    const bool is_secret = text_at(source, "kind") == kube::secrets.kind;
    const Result<Json> holder =
        client_.get(is_secret ? kube::secrets : kube::config_maps, {ns, text_at(source, "name")});
    if (failed_with(holder, Code::not_found)) continue;
    if (!holder) return fail(holder.error());
    const std::string& entry = text_at(source, "key");
    std::string key = is_secret ? entry_of(*holder, entry) : text_at(member(at(*holder, "data"), entry));
    if (!key.empty()) return key;
  }
  return {};
}

Result<http::Response> EngineKeys::scrape(const Json& pod, std::uint16_t port, const std::string& path,
                                          const std::stop_token& stop) const {
  const kube::Object copy = copy_for(key_of(pod));
  const std::optional<api::EngineAccess> access = api::read_access(pod, copy ? *copy : Json());
  if (!access) return fail(Code::unavailable, "its key has yet to be read");
  const http::Address address{text_at(pod, "status.podIP"), port};
  // A pod that is leaving waits for its last connection to close.
  http::Request request{.url = fmt::format("{}://{}{}", access->is_tls ? "https" : "http", address.text(), path),
                        .headers = {{"Connection", "close"}},
                        .timeout = scrape_timeout,
                        .stop = stop};
  if (!access->key.empty()) request.headers.emplace_back("Authorization", "Bearer " + access->key);
  if (!access->is_tls) return plain_.send(request);
  return http::Client({.authority = access->authority,
                       .verify_peer = !access->authority.empty(),
                       .verify_name = false,
                       .use_proxy = false})
      .send(request);
}

}  // namespace davit::controllers
