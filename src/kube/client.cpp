#include "kube/client.hpp"

#include <algorithm>

#include "base/encoding.hpp"

namespace davit::kube {
namespace {

// A page is parsed whole, at ten times its size.
constexpr int page_size = 100;
constexpr int max_throttled_attempts = 6;
constexpr Duration longest_retry_after = 30s;
// A server sends a bookmark each minute, so a longer silence is a dead connection.
constexpr Duration watch_silence_limit = 90s;
constexpr int watch_seconds = 600;
constexpr size_t max_event_bytes = size_t{16} << 20;

Error error_from_status(std::int64_t status, const Json& body, std::string_view raw_body) {
  Error error{.message = text_at_or(
                  body, "message", fmt::format("the API server answered {} {}", status, shorten(trim(raw_body), 200)))};
  switch (status) {
    case 401: error.next_step = "the kubeconfig's credentials are wrong or have expired; renew them"; [[fallthrough]];
    case 403: error.code = Code::denied; break;
    case 404: error.code = Code::not_found; break;
    case 409: error.code = text_at(body, "reason") == "AlreadyExists" ? Code::already_exists : Code::conflict; break;
    case 410: error.code = Code::expired; break;
    case 413: error.code = Code::too_large; break;
    case 507: error.code = Code::no_space; break;
    default: error.code = status >= 500 || status == 429 ? Code::unavailable : Code::invalid;
  }
  // A real server reports a field that apply cannot find in the schema as its own failure.
  if (status == 500 && error.message.starts_with("failed to create typed patch object")) error.code = Code::invalid;
  return error;
}

std::string collection_path(const Resource& resource, const Query& query) {
  return fmt::format("{}?labelSelector={}&fieldSelector={}", resource.path({.ns = query.ns}),
                     percent_encode(query.labels), percent_encode(query.fields));
}

}  // namespace

Client::Client(Config config, std::function<bool()> may_write)
    : server_(config.server), ns_(config.ns), may_write_(std::move(may_write)), credentials_(std::move(config)) {}

Result<http::Response> Client::send(const http::Request& request) const {
  bool may_refresh = true;
  for (int attempt = 1;; ++attempt) {
    if (request.method != "GET" && may_write_ && !may_write_()) {
      return fail(Code::unavailable, "this process is not the leader");
    }
    const CredentialProvider::Current caller = TRY(credentials_.get());
    http::Request full = request;
    full.url = server_ + request.url;
    full.headers.emplace_back("Accept", "application/json, */*");
    if (!caller.token.empty()) full.headers.emplace_back("Authorization", "Bearer " + caller.token);

    http::Response response = TRY(caller.transport->send(full));
    if (response.ok()) return response;
    if (response.status == 401 && std::exchange(may_refresh, false) && credentials_.invalidate()) continue;
    const auto retry_after = parse_number<int>(response.header("retry-after"));
    const bool throttled = response.status == 429 || (response.status >= 500 && retry_after);
    const Duration wait = std::min<Duration>(retry_after.value_or(1) * 1s, longest_retry_after);
    if (throttled && attempt < max_throttled_attempts && sleep_for(wait, request.stop)) continue;
    return fail(error_from_status(response.status, parse_json(response.body).value_or(Json()), response.body));
  }
}

Result<Json> Client::write(std::string method, std::string path, std::string_view content_type,
                           const Json& body) const {
  const http::Request request{.method = std::move(method),
                              .url = std::move(path),
                              .headers = {{"Content-Type", std::string(content_type)}},
                              .body = to_text(body),
                              .timeout = write_timeout};
  return parse_json(TRY(send(request)).body);
}

Result<Resource> Client::locate(std::string_view group, std::string_view kind, const std::stop_token& stop) const {
  const auto read = [&](std::string_view path) -> Result<Json> {
    return parse_json(TRY(send({.url = fmt::format("/apis/{}", path), .stop = stop})).body);
  };
  const Json versions = TRY(read(group));
  Resource found{.kind = std::string(kind)};
  for (const Json& version : list_at(versions, "versions")) {
    const Result<Json> listing = read(text_at(version, "groupVersion"));
    if (failed_with(listing, Code::not_found)) continue;
    if (!listing) return fail(listing.error());
    for (const Json& resource : list_at(*listing, "resources")) {
      if (text_at(resource, "kind") != kind || text_at(resource, "name").contains('/')) continue;
      if (found.versions.empty()) {
        found = {text_at(version, "groupVersion"), found.kind, text_at(resource, "name"),
                 flag_at(resource, "namespaced")};
      }
      found.versions.push_back(text_at(version, "version"));
    }
  }
  if (found.versions.empty()) return fail(Code::not_found, "the server has no kind {} in {}", kind, group);
  return found;
}

Result<Json> Client::get(const Resource& resource, const ObjectKey& key, std::string_view subresource) const {
  return parse_json(TRY(get_unparsed(resource, key, subresource)));
}

Result<std::string> Client::get_unparsed(const Resource& resource, const ObjectKey& key,
                                         std::string_view subresource) const {
  if (key.name.empty()) return fail(Code::not_found, "no {} was named", resource.kind);
  return TRY(send({.url = resource.path(key, subresource)})).body;
}

Result<std::string> Client::list(const Resource& resource, const Query& query, const std::function<void(Json)>& each,
                                 const std::stop_token& stop) const {
  for (std::string next;;) {
    const std::string path =
        fmt::format("{}&limit={}&continue={}", collection_path(resource, query), page_size, percent_encode(next));
    Json page = TRY(parse_json(TRY(send({.url = path, .stop = stop})).body));
    for (Json& item : place_at(page, "items")) {
      if (!item.is_object()) continue;
      // Lists of built-in kinds leave these out.
      item.update({{"apiVersion", resource.api_version}, {"kind", resource.kind}});
      each(std::move(item));
    }
    next = text_at(page, "metadata.continue");
    if (next.empty()) return version_of(page);
  }
}

Result<std::vector<Json>> Client::list(const Resource& resource, const Query& query) const {
  std::vector<Json> objects;
  TRY(list(resource, query, [&](Json object) { objects.push_back(std::move(object)); }));
  return objects;
}

Result<> Client::watch(const Resource& resource, const Query& query, const std::string& version,
                       const OnEvent& on_event, const std::stop_token& stop) const {
  std::string pending;
  const auto take_lines = [&](const http::Response& /*head*/, std::string_view piece) -> Result<> {
    for (size_t end = piece.find('\n'); end != std::string_view::npos; end = piece.find('\n')) {
      Json event = TRY(parse_json(std::exchange(pending, {}).append(piece.substr(0, end))));
      piece.remove_prefix(end + 1);
      Json object = std::move(place_at(event, "object"));
      if (text_at(event, "type") == "ERROR") return fail(error_from_status(integer_at(object, "code"), object, ""));
      on_event(text_at(event, "type"), std::move(object));
    }
    pending += piece;
    if (pending.size() > max_event_bytes) return fail(Code::too_large, "a watch event is too long");
    return {};
  };
  TRY(send({.url = fmt::format("{}&watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
                               collection_path(resource, query), watch_seconds, percent_encode(version)),
            .timeout = watch_silence_limit,
            .stop = stop,
            .sink = take_lines}));
  return {};
}

Result<std::string> Client::read(std::string path, http::Headers headers) const {
  return TRY(send({.url = std::move(path), .headers = std::move(headers), .timeout = 5s})).body;
}

Result<> Client::read_log(const ObjectKey& pod, const std::string& parameters,
                          const std::function<void(std::string_view)>& on_text, const std::stop_token& stop) const {
  const auto forward = [&](const http::Response& /*head*/, std::string_view piece) -> Result<> {
    on_text(piece);
    return {};
  };
  // A followed log may be quiet for as long as its engine is.
  TRY(send({.url = pods.path(pod, "log") + '?' + parameters, .timeout = 24h * 365, .stop = stop, .sink = forward}));
  return {};
}

Result<Json> Client::create(const Resource& resource, const Json& object) const {
  return write("POST", resource.path({.ns = namespace_of(object)}), http::json_type, object);
}

Result<Json> Client::replace(const Resource& resource, const Json& object, std::string_view subresource) const {
  return write("PUT", resource.path(key_of(object), subresource), http::json_type, object);
}

Result<Json> Client::apply(const Resource& resource, const Json& object, std::string_view manager,
                           std::string_view subresource, bool dry_run) const {
  const std::string path =
      fmt::format("{}?fieldManager={}&force=true&fieldValidation=Strict{}", resource.path(key_of(object), subresource),
                  manager, dry_run ? "&dryRun=All" : "");
  return write("PATCH", path, "application/apply-patch+yaml", object);
}

Result<Json> Client::merge_patch(const Resource& resource, const ObjectKey& key, const Json& patch,
                                 std::string_view subresource) const {
  return write("PATCH", resource.path(key, subresource), "application/merge-patch+json", patch);
}

Result<Json> Client::remove(const Resource& resource, const ObjectKey& key, const DeleteOptions& options) const {
  if (key.name.empty()) return fail(Code::not_found, "no {} was named", resource.kind);
  Json body{{"apiVersion", "v1"}, {"kind", "DeleteOptions"}, {"propagationPolicy", options.propagation}};
  if (options.grace_seconds) body["gracePeriodSeconds"] = *options.grace_seconds;
  if (!options.uid.empty()) body["preconditions"] = {{"uid", options.uid}};
  return write("DELETE", resource.path(key), http::json_type, body);
}

std::string home_namespace(const Client& client, const std::string& wanted) {
  if (wanted == client.default_namespace()) return wanted;
  const bool is_absent = failed_with(client.get(namespaces, {.name = wanted}), Code::not_found);
  return is_absent ? client.default_namespace() : wanted;
}

Result<Json> null_if_hidden(Result<Json> object) {
  if (failed_with(object, Code::not_found) || failed_with(object, Code::denied)) return Json();
  return object;
}

Result<> ignore_missing(const Result<Json>& removed) {
  if (removed || removed.error().code == Code::not_found) return {};
  return fail(removed.error());
}

}  // namespace davit::kube
