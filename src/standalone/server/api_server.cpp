#include "standalone/server/api_server.hpp"

#include "base/digest.hpp"
#include "standalone/server/catalogue.hpp"
#include "standalone/server/patch.hpp"
#include "standalone/server/pod_logs.hpp"
#include "standalone/server/reads.hpp"

namespace davit::standalone {
namespace {

void send_status(http::Responder& responder, const Json& status) {
  responder.send(static_cast<int>(integer_at(status, "code")), http::json_type, to_text(status));
}

// The body, with what the parameters add to it.
Json delete_options(const Call& call, Json options) {
  const http::Incoming& request = call.request;
  if (const auto grace = parse_number<std::int64_t>(request.parameter("gracePeriodSeconds"))) {
    place_at(options, "gracePeriodSeconds") = *grace;
  }
  if (const auto policy = request.parameter("propagationPolicy"); !policy.empty()) {
    place_at(options, "propagationPolicy") = policy;
  }
  if (call.write_options().dry_run) place_at(options, "dryRun") = {"All"};
  return options;
}

}  // namespace

ApiServer::ApiServer(Registry& registry, Folders folders, http::Listener listener, http::TlsContext tls,
                     http::Listener inner, const std::string& token)
    : registry_(registry),
      folders_(std::move(folders)),
      authorization_hash_(sha256_hex("Bearer " + token)),
      server_(std::move(listener), std::bind_front(&ApiServer::handle, this), {.tls = std::move(tls)}),
      inner_server_(std::move(inner), std::bind_front(&ApiServer::handle, this)) {}

void ApiServer::handle(const http::Incoming& request, http::Responder& responder) const {
  if (sha256_hex(request.header("authorization")) != authorization_hash_) {
    Json status = status_of({.message = "Unauthorized"}, nullptr);
    status.update({{"code", 401}, {"reason", "Unauthorized"}});
    return send_status(responder, status);
  }
  if (request.path == "/healthz" || request.path == "/readyz" || request.path == "/livez") {
    return responder.send(200, "text/plain", "ok");
  }
  const Result<Call> call = read_call(request);
  if (!call) {
    const Json document = request.method == "GET" ? describe_api(request.path) : Json();
    if (document.is_null()) return send_status(responder, status_of(call.error(), nullptr));
    return responder.send(200, http::json_type, to_text(document));
  }
  if (const Result<> served = serve(*call, responder); !served) {
    send_status(responder, status_of(served.error(), &*call));
  }
}

Result<> ApiServer::serve(const Call& call, http::Responder& responder) const {
  const Target& target = call.target;
  const Store& store = registry_.store();
  if (call.request.method != "GET") {
    const bool existed = store.get(target.kind, target.key) != nullptr;
    const bool removes_all = call.request.method == "DELETE" && target.key.name.empty();
    const std::string written = removes_all ? TRY(remove_all(call)) : to_text(TRY(write(call)));
    responder.send(existed || call.request.method == "DELETE" ? 200 : 201, http::json_type, written);
  } else if (target.subresource == "log") {
    return send_log(registry_, folders_, call, responder);
  } else if (call.flag("watch")) {
    watch_objects(store, call, responder, stopping_.get_token());
  } else {
    const std::string read =
        target.key.name.empty() ? TRY(list_objects(store, call)) : to_text(call.present(TRY(registry_.get(target))));
    responder.send(200, http::json_type, read);
  }
  return {};
}

Result<Json> ApiServer::write(const Call& call) const {
  const Target& target = call.target;
  const std::string& method = call.request.method;
  const bool is_collection = target.key.name.empty();
  Json body = TRY(call.body());
  if (method == "DELETE" && target.subresource.empty()) {
    return call.present(TRY(registry_.remove(target, delete_options(call, std::move(body)))));
  }
  if (method == "POST" && is_collection) {
    if (target.kind.namespaced && text_at_or(body, "metadata.namespace", target.key.ns) != target.key.ns) {
      return fail(Code::invalid, "the body's namespace is not the one in the path");
    }
    place_at(body, "metadata.namespace") = target.key.ns;
    return call.present(TRY(registry_.create(target.kind, std::move(body), call.write_options())));
  }
  if (is_collection || target.subresource == "log" || (method != "PUT" && method != "PATCH")) {
    return fail(Code::invalid, "{} is not allowed on {}", method, call.request.path);
  }
  if (method == "PATCH") return call.present(TRY(patch(call, body)));
  if (target.kind.custom && target.subresource != "scale" && version_of(body).empty()) {
    return fail(
        Code::invalid,
        "{} \"{}\" is invalid: metadata.resourceVersion: an update must carry the version that it was made from",
        target.kind.name, target.key.name);
  }
  return call.present(TRY(registry_.update(target, [&](const Json& /*live*/) { return body; }, call.write_options())));
}

Result<Json> ApiServer::patch(const Call& call, const Json& body) const {
  const std::string_view type = trim(cut(call.request.header("content-type"), ';').first);
  if (type == "application/apply-patch+yaml") {
    if (call.request.parameter("fieldManager").empty()) {
      return fail(Code::invalid, "an apply needs the parameter fieldManager");
    }
    return registry_.apply(call.target, body, call.write_options());
  }
  const auto edit = [&](Json live) -> Result<Json> {
    if (type == "application/json-patch+json") return apply_json_patch(live, body);
    if (type == "application/strategic-merge-patch+json") return merge(call.target.kind.schema, std::move(live), body);
    if (type != "application/merge-patch+json") return fail(Code::invalid, "\"{}\" is not a type of patch", type);
    live.merge_patch(body);
    return live;
  };
  return registry_.update(call.target, edit, call.write_options());
}

Result<std::string> ApiServer::remove_all(const Call& call) const {
  const Json options = delete_options(call, TRY(call.body()));
  std::vector<Stored> objects = registry_.store().list(call.target.kind).objects;
  std::erase_if(objects, [&](const Stored& object) { return !call.selects(*object); });
  for (const Stored& object : objects) {
    TRY(kube::ignore_missing(registry_.remove({call.target.kind, object->key}, options)));
  }
  return call.present_list(objects, Json::object());
}

}  // namespace davit::standalone
