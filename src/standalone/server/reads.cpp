#include "standalone/server/reads.hpp"

#include "base/encoding.hpp"

namespace davit::standalone {
namespace {

// Clients take a longer silence for a dead connection.
constexpr Duration bookmark_interval = 30s;
constexpr Duration hang_up_check_interval = 5s;
constexpr int default_watch_seconds = 1800;

class Watch {
 public:
  Watch(const ApiRequest& request, http::Responder& responder) : call_(request), responder_(responder) {}

  // `object` is JSON.
  bool send(std::string_view type, std::string_view object) {
    return responder_.write(fmt::format("{{\"object\":{},\"type\":\"{}\"}}\n", object, type));
  }

  // An object that comes to match the selectors is added, as far as this watch knows, and one that stops is deleted.
  void report(const Change& change) {
    if (change.kind != &call_.target.kind) return;
    const bool was_seen = change.before && call_.selects(*change.before);
    if (change.after && call_.selects(*change.after)) {
      send(was_seen ? "MODIFIED" : "ADDED", call_.present(*change.after));
    } else if (was_seen) {
      Json last = change.before->parse();
      last["metadata"]["resourceVersion"] = std::to_string(change.version);
      send("DELETED", to_text(call_.present(std::move(last))));
    }
  }

  void bookmark(std::uint64_t version, bool ends_initial_events = false) {
    Json object{{"apiVersion", call_.api_version},
                {"kind", call_.target.kind.name},
                {"metadata", {{"resourceVersion", std::to_string(version)}}}};
    if (ends_initial_events) object["metadata"]["annotations"]["k8s.io/initial-events-end"] = "true";
    if (call_.flag("allowWatchBookmarks")) send("BOOKMARK", to_text(object));
  }

 private:
  const ApiRequest& call_;
  http::Responder& responder_;
};

}  // namespace

Result<std::string> list_objects(const Store& store, const ApiRequest& request) {
  Store::Snapshot snapshot = store.list(request.target.kind, request.target.key.ns);
  Json metadata{{"resourceVersion", std::to_string(snapshot.version)}};

  if (const std::string_view token = request.incoming.parameter("continue"); !token.empty()) {
    const Strings place = strings_at(parse_json(from_base64(token).value_or("")).value_or(Json()));
    if (place.size() != 3) return fail(Code::invalid, "the continue token is not one of this server's");
    metadata["resourceVersion"] = place[0];
    const auto next = std::ranges::upper_bound(snapshot.objects, ObjectKey{place[1], place[2]}, {},
                                               [](const Stored& object) { return object->key; });
    snapshot.objects.erase(snapshot.objects.begin(), next);
  }
  std::erase_if(snapshot.objects, [&](const Stored& object) { return !request.selects(*object); });
  if (const size_t limit = parse_number<size_t>(request.incoming.parameter("limit")).value_or(0);
      limit > 0 && snapshot.objects.size() > limit) {
    snapshot.objects.resize(limit);
    const ObjectKey last = snapshot.objects.back()->key;
    metadata["continue"] = to_base64(to_text(Json::array({metadata["resourceVersion"], last.ns, last.name})));
  }
  return request.present_list(snapshot.objects, std::move(metadata));
}

void watch_objects(const Store& store, const ApiRequest& request, http::Responder& responder,
                   const std::stop_token& stop) {
  Watch watch(request, responder);
  responder.begin(http::json_type);
  std::uint64_t version = parse_number<std::uint64_t>(request.incoming.parameter("resourceVersion")).value_or(0);
  if (version == 0 || request.flag("sendInitialEvents")) {
    const Store::Snapshot snapshot = store.list(request.target.kind);
    version = snapshot.version;
    for (const Stored& object : snapshot.objects) watch.report({.kind = &request.target.kind, .after = object});
    if (request.flag("sendInitialEvents")) watch.bookmark(version, true);
  }

  const int seconds = parse_number<int>(request.incoming.parameter("timeoutSeconds")).value_or(0);
  const TimePoint end = Clock::now() + (seconds > 0 ? seconds : default_watch_seconds) * 1s;
  TimePoint bookmark_due = Clock::now() + bookmark_interval;
  while (!stop.stop_requested() && Clock::now() < end && !responder.caller_leaves_within(0s)) {
    const auto changes = store.changes_after(version, std::min(hang_up_check_interval, end - Clock::now()), stop);
    if (!changes) {
      watch.send("ERROR", to_text(status_of(changes.error(), nullptr)));
      return;
    }
    for (const Change& change : *changes) watch.report(change);
    version += changes->size();
    if (Clock::now() < bookmark_due) continue;
    watch.bookmark(version);
    bookmark_due = Clock::now() + bookmark_interval;
  }
  watch.bookmark(version);
}

}  // namespace davit::standalone
