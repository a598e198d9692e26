#include "controllers/endpoint/crash_reports.hpp"

#include "api/child_names.hpp"
#include "controllers/engine_log.hpp"
#include "kube/events.hpp"

namespace davit::controllers::endpoint {
namespace {

api::PodPtr with_exit_message(api::Pod pod, const std::string& container, const std::string& message) {
  for (api::ContainerStatus& status : pod.status.container_statuses) {
    if (status.name == container && status.last_exit) status.last_exit->message = message;
  }
  return std::make_shared<const api::Pod>(std::move(pod));
}

}  // namespace

void CrashReports::explain(const api::ObjectMeta& endpoint, api::Pods& pods) {
  std::unique_lock lock(mutex_);
  std::map<std::string, Report> earlier = std::move(reports_[endpoint.key]);
  lock.unlock();
  std::map<std::string, Report> reports;
  const std::string worker = api::dns_label_for(endpoint.key.name);
  for (api::PodPtr& pod : pods) {
    const api::ContainerStatus* container = api::find_container(pod->status.container_statuses, worker);
    if (pod->metadata.is_deleting() || api::has_ended(*pod) || container == nullptr || !container->last_exit) continue;
    Report& report = reports[pod->metadata.uid] = std::move(earlier[pod->metadata.uid]);
    if (container->ready) continue;
    report = find_cause(endpoint, *pod, *container, std::move(report));
    if (!report.cause.empty()) pod = with_exit_message(*pod, worker, report.cause);
  }
  lock.lock();
  reports_[endpoint.key] = std::move(reports);
}

void CrashReports::forget(const ObjectKey& endpoint) {
  const std::scoped_lock lock(mutex_);
  reports_.erase(endpoint);
}

CrashReports::Report CrashReports::find_cause(const api::ObjectMeta& endpoint, const api::Pod& pod,
                                              const api::ContainerStatus& container, Report known) const {
  api::ContainerExit exit = container.last_exit.value_or(api::ContainerExit());
  const bool has_restarted = container.is_running;
  Report report{.exit = exit, .is_final = has_restarted};
  if (known.exit == report.exit && (known.is_final || !has_restarted)) return known;
  // The kernel gives a process no time to say anything.
  if (exit.reason == "OOMKilled") return report;

  exit.message = read_root_cause(client_, pod, container.name, has_restarted, exit.message);
  if (exit.message.empty()) return report;
  kube::record_event(client_, endpoint, kube::Severity::warning, "EngineFailed",
                     fmt::format("{} {}", pod.metadata.key.name, api::describe_exit(exit)));
  return {report.exit, exit.message, true};
}

}  // namespace davit::controllers::endpoint
