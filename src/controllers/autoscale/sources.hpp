// The numbers that the autoscaler fetches: triggers' metrics, and engines' own.
#pragma once

#include "api/autoscaling.hpp"
#include "api/grants.hpp"
#include "base/recurring.hpp"
#include "controllers/autoscale/poller.hpp"
#include "scaling/scaler.hpp"

namespace davit::controllers::autoscale {

// Fails, naming the grant to add, unless the namespace may have Davit read it.
Result<> check_grant(const api::Trigger& trigger, const std::string& space, const api::Grants& grants);

class Sources {
 public:
  Poller<double>::Latest read(const api::Trigger& trigger, Duration polling);
  // `uid` is that of the pod at `url`.
  Poller<scaling::EngineLoad>::Latest read_engine(const std::string& uid, const std::string& url);
  void end_round() { triggers_.end_round(); }

 private:
  http::Client servers_;
  http::Client engines_{{.use_proxy = false}};
  // By server, so that one that hangs delays no other's.
  Recurring<std::string, Poller<double>> triggers_;
  // It starts its threads when it is first needed.
  std::optional<Poller<scaling::EngineLoad>> loads_;
};

}  // namespace davit::controllers::autoscale
