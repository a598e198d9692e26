// A scheduler places pods one by one, so two groups could each get half of what they need and wait for each other for
// ever. Groups that want the same accelerators therefore go to the scheduler one at a time, the oldest first.
#pragma once

#include <functional>
#include <span>

#include "controllers/group/history.hpp"

namespace davit::controllers::group {

// By lineage.
using Histories = std::map<std::string, History>;

struct Turn {
  // Whether it may go to the scheduler now.
  bool is_due = false;
  // Whether another group waits for it to be placed.
  bool is_awaited = false;
};

// False only if it is known that no node could take a pod of both.
using MayShareNodes = std::function<bool(const Group&, const Group&)>;

// One for each group. Of those that wait, the earlier in `groups` has its turn first.
std::vector<Turn> plan_turns(std::span<const Group> groups, const Histories& histories,
                             const MayShareNodes& may_share_nodes, WallTime now);

}  // namespace davit::controllers::group
