#include "controllers/endpoint/fetch_wait.hpp"

#include "base/pattern.hpp"

namespace davit::controllers::endpoint {

std::optional<std::string> find_fetch_wait(const kube::Client& client, const std::vector<kube::Object>& pods) {
  for (const kube::Object& pod : pods) {
    const Json& fetch = find_item(list_at(*pod, "status.initContainerStatuses"), "name", "fetch-model");
    if (is_deleting(*pod) || !at(fetch, "state.running").is_object()) continue;
    const std::string log =
        client.read(kube::pods.path(key_of(*pod), "log") + "?container=fetch-model&tailLines=1").value_or("");
    // The time that is left would change the status at every look.
    const bool waits = matches_pattern(log, R"(^waiting on the rate limit of [ -~]{1,300} for \w+\s*$)");
    return waits ? log.substr(0, log.rfind(" for ")) : "";
  }
  return std::nullopt;
}

}  // namespace davit::controllers::endpoint
