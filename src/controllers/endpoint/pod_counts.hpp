// The pods of one Deployment, as they stand to one revision.
#pragma once

#include "controllers/endpoint/rollout.hpp"

namespace davit::controllers::endpoint {

struct PodCounts {
  std::int64_t desired = 0;
  std::int64_t serving = 0;
  std::int64_t scheduled = 0;
  std::int64_t older = 0;
  std::int64_t older_serving = 0;
  std::int64_t leaving = 0;
  // Whether one has been evicted, and no other has its weights yet.
  bool is_evicted = false;
  std::string no_room;
  std::string failure;
  std::string refusal;

  // Whether they take up more room than they will once the rollout is over.
  [[nodiscard]] bool has_surged() const { return older > 0 && scheduled + older > desired; }
};

PodCounts count_pods(const Observed& observed, const std::string& revision);

}  // namespace davit::controllers::endpoint
