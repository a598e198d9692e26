#include "controllers/group/last_words.hpp"

#include "engines/output.hpp"

namespace davit::controllers::group {

std::string last_words(const kube::Client& client, const api::Pod& pod, const std::string& container) {
  constexpr size_t most_bytes = size_t{8} << 20;
  const api::ContainerStatus* status = api::find_container(pod.status.container_statuses, container);
  if (status == nullptr) status = api::find_container(pod.status.init_container_statuses, container);
  api::ContainerExit exit = status->last_exit.value_or(api::ContainerExit());
  // The container may have been started again since its status was written.
  for (const bool previous : {true, false}) {
    if (exit.reason == "OOMKilled" || (!previous && status->is_running)) break;
    const std::string cause =
        engines::root_cause(client
                                .read(fmt::format("{}?container={}&previous={}&tailLines={}&limitBytes={}",
                                                  kube::pods.path(pod.metadata.key, "log"), container, previous,
                                                  engines::useful_log_lines, most_bytes))
                                .value_or(""));
    if (cause.empty()) continue;
    // The API replaces bytes that are not UTF-8, and a condition must compare equal to its copy.
    exit.message = text_at(parse_json(to_text(cause)).value_or(Json()));
    break;
  }
  return fmt::format("{} {}", pod.metadata.key.name, api::describe_exit(exit));
}

}  // namespace davit::controllers::group
