// Decides what happens next to one group, so that its pods start, become ready, restart and leave together.
#pragma once

#include "controllers/endpoint/node_outlook.hpp"
#include "controllers/group/turns.hpp"

namespace davit::controllers::group {

struct Circumstances {
  History history;
  Turn turn;
  // These two matter only while a pod is unschedulable. The second counts the nodes that could hold one if they were
  // empty, where that is known.
  endpoint::NodeOutlook outlook;
  std::optional<std::int64_t> fitting_nodes;
  Duration node_wait{};
};

struct Step {
  enum class Action : std::uint8_t {
    none,
    // Make the workers, and let the leader be scheduled.
    release,
    // These three delete the leader, so that the Deployment makes another. The first two do not wait for its requests.
    give_back,
    restart,
    drain,
    stop_workers,
    // Look again soon, though nothing may have changed.
    wait,
  };

  Action action = Action::none;
  // What the leader should say, or else why it goes. It has no type if nothing needs saying.
  Condition condition;
  // The pod that makes the group restart or drain; null if that has vanished.
  api::PodPtr cause;
  // The one that has exited there, if any.
  std::string container;
};

Step plan_step(const Group& group, const Circumstances& circumstances, WallTime now);

// The first pod that the scheduler has found no room for; null if there is none.
api::PodPtr find_unschedulable(const Group& group);

}  // namespace davit::controllers::group
