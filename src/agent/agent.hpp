// Makes this node hold the models that its LocalModelNode lists, and reports there how far it is.
#pragma once

#include "agent/cache_syncer.hpp"
#include "agent/peer_listener.hpp"
#include "agent/report.hpp"
#include "api/local_model_node.hpp"
#include "base/atomic_value.hpp"
#include "base/mark_sweep_map.hpp"
#include "http/server.hpp"
#include "kube/caches.hpp"
#include "kube/control_loop.hpp"

namespace davit::agent {

// Works from construction on.
class Agent {
 public:
  Agent(const kube::Client& client, Options options, std::optional<PeerListener> peer_listener);

  [[nodiscard]] std::string metrics() const;

 private:
  // By the copy's name.
  using Assignments = std::map<std::string, Assignment>;

  [[nodiscard]] auto enqueue() {
    return [this](const auto& /*object*/) { queue_.add({}); };
  }
  [[nodiscard]] std::vector<const kube::Informer*> informers() const;
  Result<> reconcile();
  [[nodiscard]] std::optional<Assignment> assignment_for(const api::LocalModelNode::Model& model) const;
  [[nodiscard]] StringMap copy_states_of(const std::string& copy) const;
  // Starts or updates the syncer of the cache's copy.
  void sync_and_report(const ObjectKey& cache, const Assignment& assignment, const api::LocalModelNode& node,
                       Report& report);
  Result<> write(const api::LocalModelNode& node, const Report& report);
  Result<> remove_unwanted(const Assignments& wanted);

  const kube::Client& client_;
  Options options_;
  // With its address, and nothing else.
  api::NodeReport blank_report_;
  std::optional<http::Server> server_;
  kube::WorkQueue queue_;
  kube::Cache<api::LocalModelNode> local_node_;
  kube::Caches<api::LocalModelCache> caches_;
  kube::Cache<api::LocalModelNodeGroup> groups_;
  kube::Cache<Json> credentials_;
  ResolvedListings listings_;
  SyncContext context_;
  AtomicValue<Report> report_;
  TimePoint reported_at_;
  MarkSweepMap<std::string, CacheSyncer> syncers_;
  kube::ControlLoop loop_;
};

}  // namespace davit::agent
