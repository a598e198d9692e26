// Gives endpoints their certificates and DNS records. It works beside the endpoint controller, which writes its
// reports, so that no slow or failing call to AWS holds up a deployment.
#pragma once

#include "controllers/exposure/ingress.hpp"
#include "controllers/exposure/report.hpp"
#include "kube/control_loop.hpp"

namespace davit::controllers::exposure {

class Controller {
 public:
  // `on_change` is told each endpoint for which `consider` should be called again.
  Controller(const kube::Client& client, Options options, const kube::Cache<api::EndpointConfig>& endpoints,
             std::function<void(const ObjectKey&)> on_change);

  // Takes note of what the endpoint, which may be null, asks for now. Empty until there is a report on that.
  std::optional<Report> consider(const ObjectKey& key, const api::EndpointConfig* config);

 private:
  struct Entry {
    std::string uid;
    api::Exposure wanted;
    std::optional<Report> report;
    Backoff backoff{1s, 1min};
  };

  void on_secret_change(const Json& secret);
  Result<> reconcile(const ObjectKey& key, const std::stop_token& stop);
  Result<> serve_certificate(Context& context, const IngressClass& ingress_class);
  [[nodiscard]] Result<> check_unclaimed(const ObjectKey& key, const Strings& domains) const;
  void finish(const Context& context, Report report);

  const kube::Client& client_;
  Options options_;
  const kube::Cache<api::EndpointConfig>& endpoints_;
  std::function<void(const ObjectKey&)> on_change_;
  std::mutex mutex_;
  std::map<ObjectKey, Entry> entries_;
  // Held from seeing that a domain is free until it has been taken.
  std::mutex claim_mutex_;
  kube::WorkQueue queue_;
  kube::Cache<Json> secrets_;
  kube::ControlLoop loop_;
};

}  // namespace davit::controllers::exposure
