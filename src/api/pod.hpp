// The fields of a pod that Davit reads, and what they mean, in either home.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "api/container_exit.hpp"
#include "api/engine_access.hpp"
#include "api/object_meta.hpp"
#include "api/resources.hpp"
#include "api/roles.hpp"

namespace davit::api {

struct ContainerPort {
  std::string name;
  std::uint16_t container_port = 0;
};

struct Container {
  std::string name;
  std::vector<ContainerPort> ports;
  ResourceList requests;
  ResourceList limits;
};

struct ContainerStatus {
  std::string name;
  bool ready = false;
  std::int64_t restart_count = 0;
  bool is_running = false;
  // Empty unless it runs.
  std::optional<WallTime> running_since;
  // Both are empty unless it waits.
  std::string waiting_reason;
  std::string waiting_message;
  bool is_terminated = false;
  // How it last ended: this time if it is terminated, and otherwise before its restart.
  std::optional<ContainerExit> last_exit;
};

struct Pod {
  struct Spec {
    std::string node_name;
    std::vector<Container> init_containers;
    std::vector<Container> containers;
  };
  struct Status {
    std::string phase;
    // These two say why a kubelet evicted or refused it.
    std::string reason;
    std::string message;
    // Where a scheduler or an autoscaler is making room for it.
    std::string nominated_node_name;
    std::string pod_ip;
    // One for each family of addresses.
    Strings pod_ips;
    Conditions conditions;
    std::vector<ContainerStatus> init_container_statuses;
    std::vector<ContainerStatus> container_statuses;
  };

  ObjectMeta metadata;
  Spec spec;
  Status status;
  // These two are gathered from its annotations, command line and variables, which are too large to keep.
  EngineSecurity engine;
  KvTransfer transfer;

  static Pod read(const Json& object);
};

using PodPtr = std::shared_ptr<const Pod>;
using Pods = std::vector<PodPtr>;

// Null if there is none.
const ContainerStatus* find_container(const std::vector<ContainerStatus>& statuses, std::string_view name);

// Whether the pod may be given new work.
bool is_serving(const Pod& pod);
// Whether it has been given a node.
bool is_placed(const Pod& pod);
// Whether all its containers have ended for good.
bool has_ended(const Pod& pod);
// Empty unless its kubelet has evicted it, or refused to start it.
std::string describe_eviction(const Pod& pod);
std::int64_t restarts_of(const Pod& pod);
// One word, as in kubectl's STATUS column.
std::string status_word(const Pod& pod);

// Why a pod is not serving.
struct NotReadyReason {
  enum class Kind : std::uint8_t { starting, unscheduled, failing };

  Kind kind = Kind::starting;
  // One word, fit for a condition.
  std::string reason;
  std::string message;
};

// Empty for a pod that is serving.
std::optional<NotReadyReason> why_not_ready(const Pod& pod);

// Keeps only what tells whether, where and how a pod serves. One container stands for all, with what they hold.
void keep_serving_fields(Pod& pod);

}  // namespace davit::api
