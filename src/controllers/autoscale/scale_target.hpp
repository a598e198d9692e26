// Something that has a scale subresource, and its pods.
#pragma once

#include <set>

#include "api/autoscaling.hpp"
#include "kube/pod_selections.hpp"

namespace davit::controllers::autoscale {

struct PodSummary {
  std::vector<kube::Object> serving;
  // Those that cannot be scheduled or keep failing, and those of them that lack only GPUs.
  int blocked = 0;
  int lacking_gpus = 0;
  // Those that have a node and are staying, and those that are giving theirs up.
  int placed = 0;
  int leaving = 0;
  // For each replica.
  double gpus = 0;
  // How long each took that has become ready since the last summary.
  std::vector<Duration> starts;
};

// Keeps what a summary needs of a pod, and how its metrics are read.
void trim_scaled_pod(Json& pod);

class ScaleTarget {
 public:
  ScaleTarget(const kube::Client& client, kube::PodSelections& selections, api::ScaleTargetRef reference);
  ScaleTarget(const ScaleTarget&) = delete;
  ScaleTarget& operator=(const ScaleTarget&) = delete;
  ~ScaleTarget();

  // The rest is valid after this has succeeded. Code::unavailable means only that it is not known yet.
  Result<> refresh(TimePoint now);
  [[nodiscard]] int desired() const { return desired_; }
  [[nodiscard]] const PodSummary& pod_summary() const { return summary_; }
  // From its pod template; empty if that names none.
  [[nodiscard]] const std::string& accelerator() const { return accelerator_; }
  [[nodiscard]] const Json& pod_labels() const { return pod_labels_; }

  // If pods must go, those of least worth are marked to go first.
  Result<> resize(int replicas, const std::function<double(const Json&)>& deletion_costs);

 private:
  Result<> locate();
  void read_template();
  Result<> read_scale();
  void count(const std::vector<kube::Object>& pods);

  const kube::Client& client_;
  kube::PodSelections& selections_;
  api::ScaleTargetRef reference_;
  ObjectKey owner_;
  std::optional<kube::Resource> resource_;
  Result<> outcome_;
  TimePoint read_due_;
  int desired_ = 0;
  std::string selector_;
  std::string accelerator_;
  Json pod_labels_;
  size_t pod_count_ = 0;
  // When it last had as many pods as it was asked for.
  TimePoint complete_at_;
  // The uids of those that served at the last summary; no set before the first.
  std::optional<std::set<std::string>> serving_;
  PodSummary summary_;
};

}  // namespace davit::controllers::autoscale
