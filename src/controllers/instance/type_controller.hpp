// Derives InstanceTypes from the nodes, and keeps the status of every type true.
#pragma once

#include "controllers/instance/capacity.hpp"
#include "controllers/instance/options.hpp"
#include "controllers/instance/settings.hpp"
#include "kube/caches.hpp"

namespace davit::controllers::instance {

// Safe to share between threads.
class TypeController {
 public:
  // `on_change` is called when a type's spec, or a node, has changed.
  TypeController(const kube::Client& client, const Options& options, const Settings& settings,
                 const std::function<void()>& on_change);

  // Both are null if there is none.
  [[nodiscard]] std::shared_ptr<const api::InstanceType> type(const std::string& name) const {
    return types_.get({.name = name});
  }
  [[nodiscard]] api::NodePtr node(const std::string& name) const;
  [[nodiscard]] std::vector<api::NodePtr> nodes_of(const api::InstanceType& type) const;
  [[nodiscard]] Strings names() const;
  [[nodiscard]] std::vector<const kube::Informer*> informers() const;

 private:
  [[nodiscard]] std::vector<api::NodePtr> nodes() const;
  Result<> reconcile();
  [[nodiscard]] Result<> update_status(const api::InstanceType& type) const;

  const kube::Client& client_;
  const Options& options_;
  const Settings& settings_;
  kube::WorkQueue queue_;
  kube::Cache<api::InstanceType> types_;
  kube::Caches<api::Node> nodes_;
  // All that run, since any of them may hold a card.
  kube::Cache<PodUsage> pods_;
  kube::ControlLoop loop_;
};

}  // namespace davit::controllers::instance
