#include "api/cache_messages.hpp"

#include "base/encoding.hpp"

namespace davit::api {
namespace {

std::uint64_t byte_count_at(const Json& entry, std::string_view name) {
  return static_cast<std::uint64_t>(std::max<std::int64_t>(integer_at(entry, name), 0));
}

}  // namespace

DownloadCredentials DownloadCredentials::read(const Json& secret) {
  const Json stored = parse_json(secret_entry(secret, "order")).value_or(Json());
  return {string_map_at(stored, "variables"), text_at(stored, "refusal")};
}

Json DownloadCredentials::secret_data() const {
  return {{"order", to_base64(to_text({{"variables", variables}, {"refusal", refusal}}))}};
}

NodeReport NodeReport::read(const Json& local_model_node) {
  const Json stored = parse_json(annotation_of(local_model_node, annotation)).value_or(Json());
  NodeReport report{.url = text_at(stored, "url"),
                    .certificate = text_at(stored, "certificate"),
                    .has_copies = flag_at(stored, "hasCopies")};
  for (const auto& [name, model] : members_at(stored, "models")) {
    report.models[name] = {text_at(model, "copy"), byte_count_at(model, "done"), byte_count_at(model, "total"),
                           text_at(model, "message")};
  }
  for (const auto& [name, group] : members_at(stored, "groups")) {
    report.groups[name] = {byte_count_at(group, "used"), byte_count_at(group, "available")};
  }
  return report;
}

std::string NodeReport::text() const {
  Json stored = Json::object();
  set_unless_empty(stored, "url", url);
  set_unless_empty(stored, "certificate", certificate);
  if (has_copies) stored["hasCopies"] = true;
  for (const auto& [name, model] : models) {
    Json& entry = stored["models"][name] = {{"copy", model.copy}, {"done", model.done}, {"total", model.total}};
    set_unless_empty(entry, "message", model.message);
  }
  for (const auto& [name, group] : groups) {
    stored["groups"][name] = {{"used", group.used}, {"available", group.available}};
  }
  return to_text(stored);
}

}  // namespace davit::api
