// When a drain evicts an endpoint's last replica, that replica goes on serving while its successor starts. It does so
// within its grace period, so no eviction is refused and every drain ends, whatever becomes of Davit.
#pragma once

#include "api/pod.hpp"

namespace davit::api {

// The operator puts this on the evicted pod once it is clear that no successor can start in time.
inline constexpr std::string_view no_successor_label = "davit.dev/no-successor";

struct Handover {
  PodPtr evicted;
  WallTime since;
  // The rest of the grace period is for its streams to end.
  WallTime until;
};

// `pods` are one endpoint's. Empty unless one of them must go on serving.
std::optional<Handover> find_handover(const Pods& pods, WallTime now);

}  // namespace davit::api
