#include "controllers/group/last_words.hpp"

#include "controllers/engine_log.hpp"

namespace davit::controllers::group {

std::string last_words(const kube::Client& client, const api::Pod& pod, const std::string& container) {
  const api::ContainerStatus* status = api::find_container(pod.status.container_statuses, container);
  if (status == nullptr) status = api::find_container(pod.status.init_container_statuses, container);
  api::ContainerExit exit = status->last_exit.value_or(api::ContainerExit());
  // The container may have been started again since its status was written.
  for (const bool previous : {true, false}) {
    if (exit.reason == "OOMKilled" || (!previous && status->is_running)) break;
    std::string cause = read_root_cause(client, pod, container, previous);
    if (cause.empty()) continue;
    exit.message = std::move(cause);
    break;
  }
  return fmt::format("{} {}", pod.metadata.key.name, api::describe_exit(exit));
}

}  // namespace davit::controllers::group
