// A replica on several nodes is a group of pods. Its leader is a pod of the endpoint's Deployment, and owns its
// workers. The leader's labels and one condition say all that the rest of Davit needs to know of them.
#pragma once

#include "api/pod.hpp"

namespace davit::api {

// On every pod of a group.
inline constexpr std::string_view group_size_label = "davit.dev/nodes-per-replica";
// LeaderWorkerSet's, so that whatever leaves out its workers leaves out these. A leader's is 0.
inline constexpr std::string_view group_rank_label = "leaderworkerset.sigs.k8s.io/worker-index";
// The leader's uid. A leader gets it once the group may be placed.
inline constexpr std::string_view group_label = "davit.dev/group";
// Keeps a leader from the scheduler until then.
inline constexpr std::string_view group_gate = "davit.dev/group";
// A leader's readiness gate. While it is false, it has one of the reasons below.
inline constexpr std::string_view group_condition = "davit.dev/GroupReady";

namespace group_reason {
inline constexpr const char* queued = "Queued";
// Some pod has no room, and it is not yet clear whether a node is coming.
inline constexpr const char* unschedulable = "Unschedulable";
inline constexpr const char* node_coming = "NodeComing";
inline constexpr const char* no_room = "NoRoom";
inline constexpr const char* too_large = "GroupTooLarge";
// The leader's own status says the rest.
inline constexpr const char* starting = "Starting";
inline constexpr const char* waiting_for_worker = "WaitingForWorker";
inline constexpr const char* worker_failing = "WorkerFailing";
inline constexpr const char* restarting = "Restarting";
inline constexpr const char* crash_loop = "CrashLoopBackOff";
}  // namespace group_reason

inline constexpr std::int64_t max_group_size = 256;

// From an endpoint's annotation.
Result<std::int64_t> read_group_size(const Json& endpoint);
// How many pods like this one its replica has: 1 outside a group.
std::int64_t group_size_of(const ObjectMeta& pod);
bool is_group_worker(const ObjectMeta& pod);

// Whether some pod of a leader's group waits for a node with room.
bool group_lacks_room(const Pod& leader);
// Empty if the pod leads no group, or if its own status explains it best.
std::optional<NotReadyReason> why_group_not_ready(const Pod& pod);

}  // namespace davit::api
