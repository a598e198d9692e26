#include "api/endpoint.hpp"
#include "api/model_cache.hpp"
#include "api/pod.hpp"
#include "base/encoding.hpp"
#include "base/quantity.hpp"
#include "base/yaml.hpp"
#include "cli/commands/commands.hpp"
#include "cli/support/output.hpp"
#include "cli/support/selection.hpp"
#include "cli/support/tables.hpp"

namespace davit::cli {
namespace {

constexpr size_t max_events = 20;

std::string section(std::string_view title, const std::vector<Strings>& rows) {
  return rows.size() < 2 ? "" : fmt::format("\n{}:\n{}", title, format_table(rows, "  "));
}

// Other reasons bring their own advice in their messages.
std::string advice_for(const Json& endpoint, std::string_view reason) {
  const std::string logs = fmt::format("`davit logs -n {} {}", namespace_of(endpoint), name_of(endpoint));
  if (reason == api::scaled_to_zero_reason) {
    return api::outage_of(endpoint).empty() ? "a request wakes it" : "raise its replicas with `davit scale`";
  }
  if (reason == "Unschedulable") return "free or add what it lacks, or ask for less in worker.resources";
  if (reason == "CrashLoopBackOff") return logs + " --previous` shows the whole of its last run";
  if (reason.contains("Image")) return "check worker.image, and the annotation davit.dev/image-pull-secrets";
  return text_at(endpoint, "status.state") == "DeploymentInProgress" ? logs + " -f` shows its progress" : "";
}

std::string summary(const Selected& selected) {
  const Json& object = selected.object;
  std::vector<Strings> rows{{"Name:", name_of(object)}, {"Kind:", selected.kind->name}};
  const auto add = [&](const char* label, const std::string& value) {
    if (!value.empty()) rows.push_back({label, value});
  };
  Strings labels;
  for (const auto& [name, value] : string_map_at(object, "metadata.labels")) {
    labels.push_back(fmt::format("{}={}", name, value));
  }
  add("Namespace:", namespace_of(object));
  add("Labels:", join(labels, "\n"));
  add("Created:", text_at(object, "metadata.creationTimestamp"));
  add("Deleting:", text_at(object, "metadata.deletionTimestamp"));
  add("Model:", text_at(object, "spec.modelName"));
  add("State:", selected.kind->name == "Pod" ? api::status_word(object) : text_at(object, "status.state"));
  add("Phase:", selected.kind->name == "Pod" ? "" : text_at(object, "status.phase"));
  const Json& ready = condition_of(object, "Ready");
  const bool is_waiting = text_at(ready, "status") == "False" && selected.kind->name != "Pod";
  add("Because:", is_waiting ? text_at(ready, "message") : text_at(object, "status.phaseMessage"));
  if (is_waiting && selected.kind->name == kube::endpoints.kind) {
    add("Next:", advice_for(object, text_at(ready, "reason")));
  }
  add("Progress:", annotation_of(object, api::progress_annotation));
  Strings nodes;
  for (const auto& [node, state] : string_map_at(object, "status.nodeStatus")) {
    nodes.push_back(fmt::format("{}: {}", node, state));
  }
  add("Nodes:", join(nodes, "\n"));
  add("Address:", text_at(object, "status.podIP"));
  if (selected.kind->name == "Pod") add("Obstacle:", api::obstacle_of(object).value_or(api::Obstacle()).message);
  return format_table(rows);
}

// A Secret's values are never shown, only their sizes.
std::string content(const Selected& selected) {
  Json shown = selected.object;
  for (const char* field : {"apiVersion", "kind", "metadata", "status"}) shown.erase(field);
  if (selected.kind->name == "Secret" && shown.contains("data")) {
    for (Json& value : place_at(shown, "data")) value = format_bytes(from_base64(text_at(value)).value_or("").size());
  }
  return shown.empty() ? "" : '\n' + printable(yaml::write(shown));
}

std::string conditions(const Json& object) {
  std::vector<Strings> rows{{"TYPE", "STATUS", "REASON", "MESSAGE"}};
  for (const Json& condition : conditions_of(object)) {
    const bool is_past_state =
        text_at(condition, "type").starts_with("Deployment") && text_at(condition, "status") == "False";
    if (!is_past_state) {
      rows.push_back({text_at(condition, "type"), text_at(condition, "status"), text_at(condition, "reason"),
                      text_at(condition, "message")});
    }
  }
  return section("Conditions", rows);
}

// The object's own, and those of its pods.
Result<std::string> events(const kube::Client& client, const Json& object, std::vector<Json> subjects) {
  subjects.push_back(object);
  std::vector<Json> found;
  for (const Json& subject : subjects) {
    TRY(client.list(kube::events, {.ns = namespace_of(object), .fields = "involvedObject.uid=" + uid_of(subject)},
                    [&](Json event) { found.push_back(std::move(event)); }));
  }
  std::vector<Strings> rows = rows_of(api::kind_called("Event"), std::move(found), {});
  if (rows.size() > max_events + 1) rows.erase(rows.begin() + 1, rows.end() - max_events);
  return section("Events", rows);
}

struct Describe {
  Selection selection;

  [[nodiscard]] Result<> run() const {
    return selection.connection.with_client([this](const kube::Client& client) -> Result<> {
      Strings descriptions;
      const std::vector<Selected> all = TRY(selection.fetch(client));
      if (all.empty()) fmt::print(stderr, "No resources found.\n");
      for (const Selected& each : all) {
        const std::vector<Json> pods = TRY(pods_of(client, each));
        const std::string history = TRY(events(client, each.object, pods));
        descriptions.push_back(summary(each) + content(each) + conditions(each.object) +
                               section("Pods", rows_of(api::kind_called("Pod"), pods, {.wide = true})) + history);
      }
      print(join(descriptions, "\n\n"));
      return {};
    });
  }
};

}  // namespace

void add_describe(Command& davit) {
  Command command =
      davit.add("describe", "Show an object with its conditions, pods and Events", "davit describe iec chat");
  command.runs<Describe>().selection.add_options(command);
}

}  // namespace davit::cli
