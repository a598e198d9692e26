#include "controllers/endpoint/resolver.hpp"

#include "aws/fsx.hpp"
#include "base/encoding.hpp"
#include "base/process.hpp"
#include "controllers/endpoint/delivery.hpp"
#include "weights/download.hpp"
#include "weights/hub.hpp"

namespace davit::controllers::endpoint {
namespace {

using Type = api::ModelSource::Type;

bool is_open(const Inputs& inputs) {
  const api::ModelSource& source = inputs.endpoint.source;
  if (source.type == Type::fsx) return source.dns_name.empty() || source.mount_name.empty();
  return source.type == Type::hugging_face && source.commit.empty() && is_fetched(inputs) && !inputs.cache;
}

Result<Json> find_file_system(const std::string& id, const std::stop_token& stop) {
  const Result<aws::FileSystem> found = aws::describe_file_system(id, stop);
  if (!found) {
    return fail(Code::not_found, "spec.modelSourceConfig.fsxStorage: cannot look up {}: {}", id, found.error().message)
        .next_step("give dnsName and mountName, or let the operator call fsx:DescribeFileSystems");
  }
  return Json{{"dnsName", found->dns_name}, {"mountName", found->mount_name}};
}

void fill(std::string& field, const Json& looked_up, std::string_view name) {
  if (field.empty()) field = text_at(looked_up, name);
}

}  // namespace

Resolver::Resolver(const kube::Client& client, std::function<void(const ObjectKey&)> on_answer)
    : client_(client), on_answer_(std::move(on_answer)), lookups_(on_answer_) {}

Result<std::string> Resolver::resolve(Inputs& inputs, Memo& memo) {
  const ObjectKey& key = inputs.endpoint.key;
  api::ModelSource& source = inputs.endpoint.source;
  if (!is_open(inputs)) {
    memo.origin.clear();
    memo.looked_up = nullptr;
  } else if (memo.origin != source.origin) {
    // The tenant's credentials may name another hub, where Davit must not go on its behalf.
    Json answer{{"unpinned", fmt::format("{} is set", api::credentials_annotation)}};
    if (source.type == Type::fsx || inputs.settings.credentials_secret.empty()) {
      const auto call = [this, endpoint = inputs.endpoint](const std::stop_token& stop) {
        return endpoint.source.type == Type::fsx ? find_file_system(endpoint.source.origin, stop)
                                                 : find_commit(endpoint, stop);
      };
      const auto outcome = lookups_.ask(key, uid_of(inputs.object) + to_text(inputs.spec("modelSourceConfig")), call);
      if (!outcome) {
        return fmt::format("the look-up of {}{}", source.origin,
                           is_limited(key) ? ", which the hub's rate limit holds up" : "");
      }
      answer = TRY(*outcome);
    }
    memo.origin = source.origin;
    memo.looked_up = std::move(answer);
  }
  fill(source.commit, memo.looked_up, "commit");
  fill(source.dns_name, memo.looked_up, "dnsName");
  fill(source.mount_name, memo.looked_up, "mountName");
  return "";
}

Result<Json> Resolver::find_commit(const api::Endpoint& endpoint, const std::stop_token& stop) {
  const api::ModelSource& source = endpoint.source;
  weights::HubAccess access = weights::HubAccess::from(current_environment());
  if (!source.token.is_null()) {
    const std::string& name = text_at(source.token, "name");
    const std::string& entry = text_at(source.token, "key");
    const Result<Json> secret = client_.get(kube::secrets, {endpoint.key.ns, name});
    if (!secret && secret.error().code != Code::not_found) {
      return Json{{"unpinned", "the operator cannot read the token"}};
    }
    const std::string stored = secret ? text_at(member(at(*secret, "data"), entry)) : "";
    if (stored.empty() && !flag_at(source.token, "optional")) {
      return fail(Code::not_found,
                  "spec.modelSourceConfig.huggingFaceModel.tokenSecretRef: there is no Secret \"{}\" with the key "
                  "\"{}\"",
                  name, entry)
          .next_step("create it in the namespace {}", endpoint.key.ns);
    }
    if (!stored.empty()) access.token = trim(from_base64(stored).value_or(""));
  }
  const weights::Hub hub({.repository = source.origin}, access);
  Result<std::string> commit;
  const auto on_wait = [&](const weights::Progress& /*progress*/) { set_limited(endpoint.key, true); };
  weights::reporting_waits(hub, {.on_progress = on_wait}, [&] { commit = hub.resolve_commit(stop); });
  set_limited(endpoint.key, false);
  if (commit) return Json{{"commit", *commit}};
  if (commit.error().code == Code::unavailable) return Json{{"unpinned", commit.error().message}};
  return fail(commit.error()).within("spec.modelSourceConfig.huggingFaceModel");
}

void Resolver::set_limited(const ObjectKey& key, bool is_limited) {
  std::unique_lock lock(mutex_);
  if (!is_limited) limited_.erase(key);
  const bool is_news = is_limited && limited_.insert(key).second;
  lock.unlock();
  if (is_news) on_answer_(key);
}

bool Resolver::is_limited(const ObjectKey& key) const {
  const std::scoped_lock lock(mutex_);
  return limited_.contains(key);
}

}  // namespace davit::controllers::endpoint
