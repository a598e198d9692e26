// What has gone wrong for the groups of one template. A group that fails is deleted, so its successor must be told,
// both to wait and to say why. It is kept in memory only: a new operator tries once more, and learns it again.
#pragma once

#include "controllers/group/group.hpp"

namespace davit::controllers::group {

struct Setback {
  // How many in a row; zero if there has been none.
  std::int64_t count = 0;
  std::string reason;
  std::string message;
  WallTime at;
  WallTime retry_at;
};

struct History {
  Setback failure;
  Setback shortage;
  // How many nodes could hold one of its pods at the last shortage.
  std::int64_t fitting_nodes = 0;
  WallTime last_seen;

  [[nodiscard]] WallTime retry_at() const { return std::max(failure.retry_at, shortage.retry_at); }

  // Groups that fail side by side, as when a node is lost, count as one failure.
  void note_failure(const Group& group, std::string message, WallTime now);
  // The API has refused one of its objects, which is no matter of luck.
  void note_refusal(std::string message, WallTime now);
  void note_shortage(const Condition& condition, std::optional<std::int64_t> nodes, WallTime now);
  // Forgets what the group has overcome.
  void note_progress(const Group& group, WallTime now);
  // These two end the wait after a shortage, if that may now be over.
  void note_freed_room();
  void note_nodes(std::int64_t nodes, std::int64_t group_size);
};

}  // namespace davit::controllers::group
