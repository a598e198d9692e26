#include "api/group.hpp"
#include "api/model_cache.hpp"
#include "api/pod.hpp"
#include "api/served_endpoint.hpp"
#include "api/start_report.hpp"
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
std::string advice_for(const api::ServedEndpoint& endpoint, std::string_view reason) {
  const std::string logs = fmt::format("`davit logs -n {} {}", endpoint.metadata.key.ns, endpoint.metadata.key.name);
  if (reason == api::scaled_to_zero_reason) {
    return endpoint.outage.empty() ? "a request wakes it" : "raise its replicas with `davit scale`";
  }
  if (reason == "Unschedulable") {
    return fmt::format("free or add what it lacks, or ask for less in {}",
                       endpoint.endpoint.split ? "the role's resources" : "worker.resources");
  }
  if (reason == "CrashLoopBackOff") return logs + " --previous` shows the whole of its last run";
  if (reason.contains("Image")) return "check worker.image, and the annotation davit.dev/image-pull-secrets";
  return endpoint.description.state == "DeploymentInProgress" ? logs + " -f` shows its progress" : "";
}

// Lines of a label and a value.
class Summary {
 public:
  explicit Summary(const Selected& selected)
      : rows_{{"Name:", name_of(selected.object)}, {"Kind:", selected.kind->name}} {}

  void add_metadata(const api::ObjectMeta& metadata) {
    add("Namespace:", metadata.key.ns);
    add("Labels:", lines_of(metadata.labels, "="));
    if (metadata.creation_timestamp != WallTime()) add("Created:", format_time(metadata.creation_timestamp));
    if (metadata.deletion_timestamp) add("Deleting:", format_time(*metadata.deletion_timestamp));
  }

  void add_pod(const api::Pod& pod) {
    add("State:", api::status_word(pod));
    add("Role:", pod.metadata.label(api::role_label));
    add("Progress:", pod.metadata.annotation(api::progress_annotation));
    add("Address:", pod.status.pod_ip);
    add("Obstacle:", api::why_not_ready(pod).value_or(api::NotReadyReason()).message);
  }

  // For any other kind, which has some of these fields.
  void add_status(const Selected& selected) {
    const Json& object = selected.object;
    add("Model:", text_at(object, "spec.modelName"));
    add("State:", text_at(object, "status.state"));
    add("Phase:", text_at(object, "status.phase"));
    const auto conditions = api::Conditions::read(object);
    add("Roles:", conditions.get(api::roles_condition).message);
    const api::StatusCondition& ready = conditions.get("Ready");
    const bool is_waiting = ready.status == false;
    add("Because:", is_waiting ? ready.message : text_at(object, "status.phaseMessage"));
    if (is_waiting && selected.kind->name == kube::endpoint_configs.kind) {
      add("Next:", advice_for(api::ServedEndpoint::read(object), ready.reason));
    }
    add("Last start:", conditions.get(api::last_start_condition).message);
    add("Progress:", annotation_of(object, api::progress_annotation));
    add("Nodes:", lines_of(string_map_at(object, "status.nodeStatus"), ": "));
    add("Address:", text_at(object, "status.podIP"));
  }

  [[nodiscard]] std::string text() const { return format_table(rows_); }

 private:
  static std::string lines_of(const StringMap& map, std::string_view separator) {
    Strings lines;
    for (const auto& [name, value] : map) lines.push_back(fmt::format("{}{}{}", name, separator, value));
    return join(lines, "\n");
  }

  void add(const char* label, const std::string& value) {
    if (!value.empty()) rows_.push_back({label, value});
  }

  std::vector<Strings> rows_;
};

std::string summary(const Selected& selected) {
  Summary lines(selected);
  lines.add_metadata(api::ObjectMeta::read(selected.object));
  if (selected.kind->name == "Pod") {
    lines.add_pod(api::Pod::read(selected.object));
  } else {
    lines.add_status(selected);
  }
  return lines.text();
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
    if (!is_past_state && text_at(condition, "type") != api::last_start_condition) {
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

// Each leader is followed by its workers.
Result<std::vector<Json>> all_pods_of(const kube::Client& client, const Selected& selected) {
  if (selected.kind->name == "Pod") return workers_of(client, api::ObjectMeta::read(selected.object));
  std::vector<Json> pods;
  for (const Json& pod : TRY(pods_of(client, selected))) {
    const api::ObjectMeta metadata = api::ObjectMeta::read(pod);
    if (api::is_group_worker(metadata)) continue;
    pods.push_back(pod);
    std::ranges::copy(TRY(workers_of(client, metadata)), std::back_inserter(pods));
  }
  return pods;
}

struct Describe {
  Selection selection;

  [[nodiscard]] Result<> run() const {
    return selection.connection.with_client([this](const kube::Client& client) -> Result<> {
      Strings descriptions;
      const std::vector<Selected> all = TRY(selection.fetch(client));
      if (all.empty()) fmt::print(stderr, "No resources found.\n");
      for (const Selected& each : all) {
        const std::vector<Json> pods = TRY(all_pods_of(client, each));
        const std::string history = TRY(events(client, each.object, pods));
        descriptions.push_back(
            summary(each) + content(each) + conditions(each.object) +
            section("Pods", rows_of(api::kind_called("Pod"), pods, {.wide = true, .with_roles = have_roles(pods)})) +
            history);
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
