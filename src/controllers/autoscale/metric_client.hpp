// The numbers that the autoscaler fetches: triggers' metrics, and engines' own.
#pragma once

#include "api/autoscaling.hpp"
#include "api/grants.hpp"
#include "controllers/autoscale/poller.hpp"
#include "controllers/engine_keys.hpp"
#include "scaling/scaler.hpp"

namespace davit::controllers::autoscale {

// Fails, naming the grant to add, unless the namespace may have Davit read it.
Result<> check_grant(const api::Trigger& trigger, const std::string& ns, const api::Grants& grants);

class MetricClient {
 public:
  explicit MetricClient(EngineKeys& keys) : keys_(keys) {}

  Poller<double>::Latest read(const api::Trigger& trigger, Duration polling);
  Poller<scaling::EngineLoad>::Latest read_engine(const api::PodPtr& pod, const ObjectKey& model);
  void sweep();

 private:
  EngineKeys& keys_;
  http::Client servers_;
  Poller<double> triggers_;
  Poller<scaling::EngineLoad> loads_;
};

}  // namespace davit::controllers::autoscale
