// Something that has a scale subresource, and its pods.
#pragma once

#include <map>
#include <set>

#include "controllers/autoscale/api_calls.hpp"
#include "controllers/autoscale/scale_subresource.hpp"
#include "kube/pods_by_selector.hpp"

namespace davit::controllers::autoscale {

struct PodSummary {
  api::Pods serving;
  // Those that cannot be scheduled or keep failing, and those of them that lack only GPUs.
  int blocked = 0;
  int lacking_gpus = 0;
  // Those that have a node and are staying, and those that are giving theirs up.
  int placed = 0;
  int leaving = 0;
  // For each replica, and the resource that they are asked for by.
  double gpus = 0;
  std::string gpu_resource;
  // These two outlast the pods that showed them, as the two above do.
  bool is_prefill = false;
  api::TransferProtocol transfer = api::TransferProtocol::none;
  // How long each took that has become ready since the last summary.
  std::vector<Duration> starts;
};

class ScaleTarget {
 public:
  // After a reading or a write has failed.
  static constexpr Duration retry_interval = 2s;

  ScaleTarget(ApiCalls& calls, kube::PodsBySelector& pods, api::ScaleTargetRef reference);
  ScaleTarget(const ScaleTarget&) = delete;
  ScaleTarget& operator=(const ScaleTarget&) = delete;
  ~ScaleTarget();

  // Takes in the calls that have ended, and starts a reading if one is due. The rest is valid after this has succeeded.
  // Code::unavailable means only that it is not known yet.
  Result<> refresh(TimePoint now);
  // As last read, or written with success.
  [[nodiscard]] int desired() const { return desired_; }
  // The first holds until `refresh` has taken in a write's result, and the second only until the write ends.
  [[nodiscard]] bool is_resizing() const { return write_.valid(); }
  [[nodiscard]] bool is_writing() const { return write_.valid() && !has_ended(write_); }
  [[nodiscard]] const PodSummary& pod_summary() const { return summary_; }
  [[nodiscard]] const api::TemplateSummary& pod_template() const { return template_; }

  // Starts the write, of which there may be one at a time. If pods must go, those of least cost are marked to go first.
  // The costs are by name, and zero if absent.
  std::shared_future<Result<>> resize(int replicas, const std::map<std::string, double>& deletion_costs = {});

 private:
  void finish_write();
  void finish_read(TimePoint now);
  void start_read();
  [[nodiscard]] std::optional<api::Pods> own_pods();
  void summarise(const api::Pods& pods);

  ApiCalls& calls_;
  kube::PodsBySelector& pods_;
  api::ScaleTargetRef reference_;
  ObjectKey owner_;
  std::optional<kube::Resource> resource_;
  // Of the last reading.
  Result<> outcome_ = fail(Code::unavailable, "it has yet to be read");
  TimePoint read_due_;
  std::future<Result<ScaleReading>> read_;
  // A write has begun since that reading did, so it may bring the count from before.
  bool is_read_outdated_ = false;
  std::shared_future<Result<>> write_;
  int written_ = 0;
  int desired_ = 0;
  std::string selector_;
  api::TemplateSummary template_;
  size_t pod_count_ = 0;
  // When it last had as many pods as it was asked for.
  TimePoint complete_at_;
  // The uids of those that served at the last summary; no set before the first.
  std::optional<std::set<std::string>> serving_;
  PodSummary summary_;
};

// The targets of the present round. One that a round does not ask for is dropped at its end, unless its write is
// on its way: a successor would know nothing of that, and an old count could land after a newer one.
class ScaleTargets {
 public:
  ScaleTargets(const kube::Client& client, ApiCalls& calls);

  // Fails as ScaleTarget::refresh does.
  Result<ScaleTarget*> resolve(const api::ScaleTargetRef& reference, TimePoint now);
  void sweep();

 private:
  ApiCalls& calls_;
  kube::PodsBySelector pods_;
  // Both go by identity.
  std::map<std::string, ScaleTarget> targets_;
  std::set<std::string> wanted_;
};

}  // namespace davit::controllers::autoscale
