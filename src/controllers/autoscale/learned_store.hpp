// Keeps what was learned about a model in a ConfigMap of its namespace, which is written rarely.
#pragma once

#include "api/object_meta.hpp"
#include "kube/client.hpp"
#include "scaling/scaler.hpp"

namespace davit::controllers::autoscale {

// Whatever is missing or out of range has its first value, since anyone in the namespace can edit it.
scaling::LearnedParameters parse_learned(std::string_view text);
std::string format_learned(const scaling::LearnedParameters& learned);

class LearnedStore {
 public:
  // The key is the namespace and the model's name.
  LearnedStore(const kube::Client& client, const ObjectKey& model);

  Result<scaling::LearnedParameters> load();
  // Whether `learned` is close enough to what was last saved.
  [[nodiscard]] bool holds(const scaling::LearnedParameters& learned) const;
  // Writes if enough has changed. The ConfigMap goes when `owner` does.
  void save(const scaling::LearnedParameters& learned, const api::ObjectMeta& owner, TimePoint now);

 private:
  const kube::Client& client_;
  std::string model_;
  ObjectKey key_;
  scaling::LearnedParameters saved_;
  TimePoint next_write_;
};

}  // namespace davit::controllers::autoscale
