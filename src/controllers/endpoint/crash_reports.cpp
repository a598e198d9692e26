#include "controllers/endpoint/crash_reports.hpp"

#include "api/container_exit.hpp"
#include "base/log.hpp"
#include "engines/output.hpp"
#include "kube/events.hpp"

namespace davit::controllers::endpoint {
namespace {

constexpr size_t max_log_bytes = size_t{8} << 20;

std::string_view exit_path(const Json& container) {
  return at(container, "state.terminated").is_null() ? "lastState.terminated" : "state.terminated";
}

}  // namespace

void CrashReports::explain(const Json& endpoint, std::vector<kube::Object>& pods) {
  std::unique_lock lock(mutex_);
  std::map<std::string, Report> earlier = std::move(reports_[key_of(endpoint)]);
  lock.unlock();
  std::map<std::string, Report> reports;
  for (kube::Object& pod : pods) {
    const Json& container = find_item(list_at(*pod, "status.containerStatuses"), "name", name_of(endpoint));
    if (is_deleting(*pod) || at(container, exit_path(container)).is_null()) continue;
    Report& report = reports[uid_of(*pod)] = std::move(earlier[uid_of(*pod)]);
    if (flag_at(container, "ready")) continue;
    report = investigate(endpoint, *pod, container, std::move(report));
    if (report.cause.empty()) continue;
    Json explained = *pod;
    for (Json& each : explained["status"]["containerStatuses"]) {
      if (each == container) place_at(each, exit_path(container))["message"] = report.cause;
    }
    pod = std::make_shared<const Json>(std::move(explained));
  }
  lock.lock();
  reports_[key_of(endpoint)] = std::move(reports);
}

void CrashReports::forget(const ObjectKey& endpoint) {
  const std::scoped_lock lock(mutex_);
  reports_.erase(endpoint);
}

CrashReports::Report CrashReports::investigate(const Json& endpoint, const Json& pod, const Json& container,
                                               Report known) const {
  Json exit = at(container, exit_path(container));
  const bool has_restarted = at(container, "state.running").is_object();
  Report report{.exit = to_text(exit), .is_final = has_restarted};
  if (known.exit == report.exit && (known.is_final || !has_restarted)) return known;
  // The kernel gives a process no time to say anything.
  if (text_at(exit, "reason") == "OOMKilled") return report;

  const Result<std::string> output = client_.read(fmt::format("{}?container={}&previous={}&tailLines={}&limitBytes={}",
                                                              kube::pods.path(key_of(pod), "log"), name_of(endpoint),
                                                              has_restarted, engines::useful_log_lines, max_log_bytes));
  if (!output) log::debug("cannot read the log of {}: {}", key_of(pod).text(), output.error().text());
  const std::string cause = engines::root_cause(output.value_or(text_at(exit, "message")));
  if (cause.empty()) return report;
  // The API replaces bytes that are not UTF-8, and a status must compare equal to its copy.
  exit["message"] = parse_json(to_text(cause)).value_or(Json());
  kube::record_event(client_, endpoint, kube::Severity::warning, "EngineFailed",
                     fmt::format("{} {}", name_of(pod), api::describe_exit(exit)));
  return {report.exit, text_at(exit, "message"), true};
}

}  // namespace davit::controllers::endpoint
