// The claims through which pods mount caches, and the volumes behind them. Each shows one model, read-only, so a claim
// gives its namespace nothing else that is on the node.
#pragma once

#include <set>

#include "api/model_cache.hpp"
#include "kube/cache.hpp"

namespace davit::controllers::cache {

class Volumes {
 public:
  Volumes(const kube::Client& client, const std::function<void(const Json&)>& on_change);

  [[nodiscard]] std::vector<const kube::Informer*> informers() const { return {&claims_, &volumes_}; }

  // A claim that KServe made is left as it is.
  Result<> ensure(const ObjectKey& claim, const api::ModelCache& cache, const api::LocalModelNodeGroup& group);
  // Removes what has not been asked for since the last call. Only the objects go; the files are the agents' business.
  Result<> sweep();

 private:
  [[nodiscard]] std::string volume_name_for(const ObjectKey& claim, const std::string& copy) const;

  const kube::Client& client_;
  // With the copy that each shows.
  std::map<ObjectKey, std::string> wanted_;
  std::set<ObjectKey> foreign_;
  kube::Cache<Json> claims_;
  kube::Cache<Json> volumes_;
};

}  // namespace davit::controllers::cache
