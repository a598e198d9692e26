// Derives InstanceTypes from the nodes, and keeps the status of every type true.
#pragma once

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
  [[nodiscard]] kube::Object type(const std::string& name) const { return types_.get({.name = name}); }
  [[nodiscard]] kube::Object node(const std::string& name) const;
  [[nodiscard]] std::vector<kube::Object> nodes_of(const Json& type) const;
  [[nodiscard]] Strings names() const;
  [[nodiscard]] std::vector<const kube::Cache*> watches() const;

 private:
  [[nodiscard]] std::vector<kube::Object> nodes() const;
  Result<> reconcile();
  [[nodiscard]] Result<> count(const Json& type) const;

  const kube::Client& client_;
  const Options& options_;
  const Settings& settings_;
  kube::WorkQueue queue_;
  kube::Cache types_;
  kube::Caches nodes_;
  // All that run, since any of them may hold a card.
  kube::Cache pods_;
  kube::ControlLoop loop_;
};

}  // namespace davit::controllers::instance
