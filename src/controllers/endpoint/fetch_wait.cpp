#include "controllers/endpoint/fetch_wait.hpp"

#include "base/pattern.hpp"

namespace davit::controllers::endpoint {

std::optional<std::string> find_fetch_wait(const kube::Client& client, const api::Pods& pods) {
  for (const api::PodPtr& pod : pods) {
    const api::ContainerStatus* fetch = api::find_container(pod->status.init_container_statuses, "fetch-model");
    if (pod->metadata.is_deleting() || fetch == nullptr || !fetch->is_running) continue;
    const std::string log =
        client.read(kube::pods.path(pod->metadata.key, "log") + "?container=fetch-model&tailLines=1").value_or("");
    // The time that is left would change the status at every look.
    const bool waits = matches_pattern(log, R"(^waiting on the rate limit of [ -~]{1,300} for \w+\s*$)");
    return waits ? log.substr(0, log.rfind(" for ")) : "";
  }
  return std::nullopt;
}

}  // namespace davit::controllers::endpoint
