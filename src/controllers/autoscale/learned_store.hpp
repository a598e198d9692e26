// Keeps what was learned about a model, or about its prefill replicas, in a ConfigMap of its namespace, which is
// written rarely.
#pragma once

#include "controllers/autoscale/workload.hpp"
#include "scaling/scaler.hpp"

namespace davit::controllers::autoscale {

// Whatever is missing or out of range has its first value, since anyone in the namespace can edit it.
scaling::LearnedParameters parse_learned(std::string_view text);
std::string format_learned(const scaling::LearnedParameters& learned);

class LearnedStore {
 public:
  LearnedStore(ApiCalls& calls, const PoolKey& pool);

  // Empty until it has been read, so it is to be called again.
  std::optional<scaling::LearnedParameters> load(TimePoint now);
  // Whether `learned` is close enough to what was last saved.
  [[nodiscard]] bool holds(const scaling::LearnedParameters& learned) const;
  // To be called each second. It starts a write if enough has changed. The ConfigMap goes when `owner` does.
  void save(const scaling::LearnedParameters& learned, const api::ObjectMeta& owner, TimePoint now);

 private:
  ApiCalls& calls_;
  std::string model_;
  ObjectKey key_;
  scaling::LearnedParameters saved_;
  std::future<Result<Json>> read_;
  TimePoint next_read_;
  // It gives what it wrote.
  std::future<Result<scaling::LearnedParameters>> write_;
  TimePoint next_write_;
};

}  // namespace davit::controllers::autoscale
