// Keeps the directory in step with the API's endpoints and their pods. While the API is away, nothing changes.
#pragma once

#include <mutex>

#include "gateway/shared.hpp"
#include "kube/lookups.hpp"

namespace davit::gateway {

class Discovery {
 public:
  struct Options {
    // Empty for all namespaces.
    std::string space;
    // Selects the pods of all gateways, this one included, which share each limit. Empty if this one is alone.
    kube::Query peers;
  };

  Discovery(const kube::Client& client, Shared& shared, Options options);

  // Whether a request is, or may yet be, sent to the pod with this uid.
  [[nodiscard]] bool uses(const std::string& pod_uid) const;

 private:
  struct Known {
    std::string model;
    std::shared_ptr<Replica> replica;
  };
  using KnownPods = std::map<std::string, Known>;

  void rebuild();
  [[nodiscard]] std::uint32_t count_gateways() const;
  Member describe(const Json& object, KnownPods& found);
  std::shared_ptr<Replica> replica_for(const Json& pod, const api::Endpoint& endpoint);
  void retire_all_but(KnownPods found);

  Shared& shared_;
  Options options_;
  http::Client engines_{{.use_proxy = false}};
  // By namespace and model.
  std::map<Key, std::shared_ptr<Pool>> pools_;
  KnownPods known_;

  mutable std::mutex mutex_;
  // Requests keep a replica alive after it has left the directory.
  std::multimap<std::string, std::weak_ptr<Replica>> in_use_;

  kube::WorkQueue queue_;
  kube::Lookups engine_models_;
  kube::Cache endpoints_;
  kube::Cache pods_;
  std::unique_ptr<kube::Cache> peers_;
  kube::ControlLoop loop_;
};

}  // namespace davit::gateway
