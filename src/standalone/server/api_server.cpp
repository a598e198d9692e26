#include "standalone/server/api_server.hpp"

#include "base/digest.hpp"
#include "standalone/server/discovery.hpp"
#include "standalone/server/patch.hpp"
#include "standalone/server/pod_logs.hpp"
#include "standalone/server/reads.hpp"

namespace davit::standalone {
namespace {

void send_status(http::Responder& responder, const Json& status) {
  responder.send(static_cast<int>(integer_at(status, "code")), http::json_type, to_text(status));
}

// The body, with what the parameters add to it.
Json delete_options(const ApiRequest& request, Json options) {
  const http::ServerRequest& incoming = request.incoming;
  if (const auto grace = parse_number<std::int64_t>(incoming.parameter("gracePeriodSeconds"))) {
    place_at(options, "gracePeriodSeconds") = *grace;
  }
  if (const auto policy = incoming.parameter("propagationPolicy"); !policy.empty()) {
    place_at(options, "propagationPolicy") = policy;
  }
  if (request.write_options().dry_run) place_at(options, "dryRun") = {"All"};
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

void ApiServer::handle(const http::ServerRequest& incoming, http::Responder& responder) const {
  if (sha256_hex(incoming.header("authorization")) != authorization_hash_) {
    Json status = status_of({.message = "Unauthorized"}, nullptr);
    status.update({{"code", 401}, {"reason", "Unauthorized"}});
    return send_status(responder, status);
  }
  if (incoming.path == "/healthz" || incoming.path == "/readyz" || incoming.path == "/livez") {
    return responder.send(200, "text/plain", "ok");
  }
  const Result<ApiRequest> request = read_api_request(incoming);
  if (!request) {
    const Json document = incoming.method == "GET" ? describe_api(incoming.path) : Json();
    if (document.is_null()) return send_status(responder, status_of(request.error(), nullptr));
    return responder.send(200, http::json_type, to_text(document));
  }
  if (const Result<> served = serve(*request, responder); !served) {
    send_status(responder, status_of(served.error(), &*request));
  }
}

Result<> ApiServer::serve(const ApiRequest& request, http::Responder& responder) const {
  const Target& target = request.target;
  const Store& store = registry_.store();
  if (request.incoming.method != "GET") {
    const bool existed = store.get(target.kind, target.key) != nullptr;
    const bool removes_all = request.incoming.method == "DELETE" && target.key.name.empty();
    const std::string written = removes_all ? TRY(remove_all(request)) : to_text(TRY(write(request)));
    responder.send(existed || request.incoming.method == "DELETE" ? 200 : 201, http::json_type, written);
  } else if (target.subresource == "log") {
    return send_log(registry_, folders_, request, responder);
  } else if (request.flag("watch")) {
    watch_objects(store, request, responder, stopping_.get_token());
  } else {
    const std::string read = target.key.name.empty() ? TRY(list_objects(store, request))
                                                     : to_text(request.present(TRY(registry_.get(target))));
    responder.send(200, http::json_type, read);
  }
  return {};
}

Result<Json> ApiServer::write(const ApiRequest& request) const {
  const Target& target = request.target;
  const std::string& method = request.incoming.method;
  const bool is_collection = target.key.name.empty();
  Json body = TRY(request.body());
  if (method == "DELETE" && target.subresource.empty()) {
    return request.present(TRY(registry_.remove(target, delete_options(request, std::move(body)))));
  }
  if (method == "POST" && is_collection) {
    if (target.kind.namespaced && text_at_or(body, "metadata.namespace", target.key.ns) != target.key.ns) {
      return fail(Code::invalid, "the body's namespace is not the one in the path");
    }
    place_at(body, "metadata.namespace") = target.key.ns;
    return request.present(TRY(registry_.create(target.kind, std::move(body), request.write_options())));
  }
  if (is_collection || target.subresource == "log" || (method != "PUT" && method != "PATCH")) {
    return fail(Code::invalid, "{} is not allowed on {}", method, request.incoming.path);
  }
  if (method == "PATCH") return request.present(TRY(patch(request, body)));
  if (target.kind.custom && target.subresource != "scale" && version_of(body).empty()) {
    return fail(
        Code::invalid,
        "{} \"{}\" is invalid: metadata.resourceVersion: an update must carry the version that it was made from",
        target.kind.name, target.key.name);
  }
  return request.present(
      TRY(registry_.update(target, [&](const Json& /*live*/) { return body; }, request.write_options())));
}

Result<Json> ApiServer::patch(const ApiRequest& request, const Json& body) const {
  const std::string_view type = trim(cut(request.incoming.header("content-type"), ';').first);
  if (type == "application/apply-patch+yaml") {
    if (request.incoming.parameter("fieldManager").empty()) {
      return fail(Code::invalid, "an apply needs the parameter fieldManager");
    }
    return registry_.apply(request.target, body, request.write_options());
  }
  const auto edit = [&](Json live) -> Result<Json> {
    if (type == "application/json-patch+json") return apply_json_patch(live, body);
    if (type == "application/strategic-merge-patch+json") {
      return merge(request.target.kind.schema, std::move(live), body);
    }
    if (type != "application/merge-patch+json") return fail(Code::invalid, "\"{}\" is not a type of patch", type);
    live.merge_patch(body);
    return live;
  };
  return registry_.update(request.target, edit, request.write_options());
}

Result<std::string> ApiServer::remove_all(const ApiRequest& request) const {
  const Json options = delete_options(request, TRY(request.body()));
  std::vector<Stored> objects = registry_.store().list(request.target.kind).objects;
  std::erase_if(objects, [&](const Stored& object) { return !request.selects(*object); });
  for (const Stored& object : objects) {
    TRY(kube::ignore_missing(registry_.remove({request.target.kind, object->key}, options)));
  }
  return request.present_list(objects, Json::object());
}

}  // namespace davit::standalone
