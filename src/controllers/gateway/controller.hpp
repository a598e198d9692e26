// Gives Davit's Gateways their addresses and certificates, and keeps the statuses of the Gateway API. The gateways
// translate routes for themselves, and do not wait for this.
#pragma once

#include "controllers/gateway/certificates.hpp"
#include "controllers/gateway/services.hpp"
#include "controllers/pool_parents.hpp"
#include "kube/control_loop.hpp"

namespace davit::controllers::gateway {

// Works from construction on. Any object can bear on any other, so all are reconciled in one pass.
class Controller {
 public:
  // `on_parents` is told after each pass through which Gateways each pool is reached.
  Controller(const kube::Client& client, Options options, std::function<void(PoolParents)> on_parents);

 private:
  Result<> reconcile();
  [[nodiscard]] bool lacks_class(const gateway_api::Objects& objects) const;
  Result<> create_class() const;
  Result<> report(const gateway_api::Objects& objects, const gateway_api::Translation& translation,
                  const std::map<ObjectKey, Result<>>& services);
  Result<> write_status(const kube::Resource& resource, const api::ObjectMeta& metadata, const Json& before,
                        const Json& status);

  const kube::Client& client_;
  const Options options_;
  std::function<void(PoolParents)> on_parents_;
  // The versions of objects that a write has replaced, in this pass and the last. The cache may still have them.
  std::set<std::string> replaced_;
  std::set<std::string> replaced_earlier_;
  kube::WorkQueue queue_;
  gateway_api::Watches watches_;
  CertificateCopier certificates_;
  Services services_;
  kube::ControlLoop loop_;
};

}  // namespace davit::controllers::gateway
