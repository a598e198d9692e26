#include "kube/events.hpp"

#include "api/child_names.hpp"
#include "base/digest.hpp"
#include "base/log.hpp"

namespace davit::kube {

void record_event(const Client& client, const api::ObjectMeta& object, Severity severity, std::string_view reason,
                  std::string_view message) {
  constexpr size_t max_message_bytes = 1000;
  const std::string identity = sha256_hex(fmt::format("{}\n{}\n{}", object.uid, reason, message)).substr(0, 16);
  const ObjectKey key{object.key.ns.empty() ? "default" : object.key.ns,
                      fmt::format("{}-{}", api::name_prefix(object.key.name, 200), identity)};
  const std::string now = format_time(WallClock::now());

  Json event = events.stub(key);
  event.update({{"involvedObject",
                 {{"apiVersion", object.api_version},
                  {"kind", object.kind},
                  {"namespace", object.key.ns},
                  {"name", object.key.name},
                  {"uid", object.uid}}},
                {"type", severity == Severity::warning ? "Warning" : "Normal"},
                {"reason", reason},
                {"message", shorten(message, max_message_bytes)},
                {"source", {{"component", "davit"}}},
                {"reportingComponent", "davit"},
                {"count", 1},
                {"firstTimestamp", now},
                {"lastTimestamp", now}});
  Result<Json> written = client.create(events, event);
  if (failed_with(written, Code::already_exists)) {
    written = client.get(events, key);
    if (written) {
      written = client.merge_patch(events, key, {{"count", integer_at(*written, "count") + 1}, {"lastTimestamp", now}});
    }
  }
  if (!written) log::debug("cannot record an event on {}: {}", object.key.text(), written.error().text());
}

}  // namespace davit::kube
