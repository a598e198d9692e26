#include "cli/commands/run/startup.hpp"

#include "api/child_names.hpp"
#include "api/endpoint_config.hpp"
#include "api/pod.hpp"
#include "engines/output.hpp"

namespace davit::cli {
namespace {

constexpr Duration check_interval = 2s;
constexpr Duration longest_silence = 15s;
constexpr size_t max_activity_bytes = 100;

// Empty unless a replica is starting.
std::string describe_startup(const kube::Client& client, const ObjectKey& endpoint) {
  const kube::Query query{.ns = endpoint.ns,
                          .labels = fmt::format("{}={}", api::endpoint_label, api::label_value_for(endpoint.name))};
  for (const Json& object : client.list(kube::pods, query).value_or(std::vector<Json>())) {
    const api::Pod pod = api::Pod::read(object);
    const std::optional<api::NotReadyReason> not_ready = api::why_not_ready(pod);
    if (!not_ready || pod.metadata.is_deleting()) continue;
    if (not_ready->reason != "Starting") return std::string(cut(not_ready->message, '\n').first);
    const std::string log = client.read(kube::pods.path(pod.metadata.key, "log") + "?tailLines=500").value_or("");
    const std::string activity = shorten(engines::last_activity(log), max_activity_bytes);
    return (api::restarts_of(pod) > 0 ? "after an exit, " : "") + (activity.empty() ? not_ready->message : activity);
  }
  return {};
}

}  // namespace

std::jthread report_startup(const kube::Client& client, const ObjectKey& endpoint) {
  return std::jthread([&client, endpoint](const std::stop_token& stop) {
    const TimePoint began = Clock::now();
    TimePoint said_at = began;
    for (std::string said; sleep_for(check_interval, stop);) {
      std::string news = describe_startup(client, endpoint);
      if (news.empty() || (news == said && Clock::now() - said_at < longest_silence)) continue;
      said_at = Clock::now();
      said = std::move(news);
      fmt::print(stderr, "Starting, {} s: {}\n", (said_at - began) / 1s, printable(said));
    }
  });
}

Result<> check_started(const Json& object) {
  if (object.is_null()) return {};
  const api::EndpointConfig endpoint = api::EndpointConfig::read(object);
  if (endpoint.status.state != "DeploymentFailed") return {};
  const std::string& name = endpoint.metadata.key.name;
  return fail(Code::unavailable, "{} did not start: {}", name,
              endpoint.status.conditions.get("DeploymentFailed").message)
      .next_step("`davit logs {0}` shows its output, and `davit delete iec {0}` stops the retries", name);
}

}  // namespace davit::cli
