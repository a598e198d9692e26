// Keeps every InferenceEndpointConfig's children and status true to its spec.
#pragma once

#include "controllers/children.hpp"
#include "controllers/endpoint/capture_reports.hpp"
#include "controllers/endpoint/crash_reports.hpp"
#include "controllers/endpoint/engine_watch.hpp"
#include "controllers/endpoint/resolver.hpp"
#include "controllers/endpoint/state.hpp"
#include "controllers/exposure/controller.hpp"
#include "controllers/scaling_board.hpp"

namespace davit::controllers::endpoint {

// Works from construction on.
class Controller {
 public:
  // Without a catalogue, no endpoint mounts a cache.
  Controller(const kube::Client& client, Options options, exposure::Options exposing, ScalingBoard& board,
             EngineKeys& keys, cache::Catalogue* catalogue);
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;
  ~Controller();

 private:
  [[nodiscard]] kube::Query children_query() const;
  std::map<std::string, Children> watch_companions();
  void on_endpoint_change(const Json& object);
  void on_child_change(const Json& child);
  void on_catalogue_change(const cache::Catalogue::Change& change);
  [[nodiscard]] std::vector<const kube::Informer*> watches() const;

  Result<> reconcile(const ObjectKey& key);
  Result<> converge(const Json& object, Observed& observed, Attempt& attempt);
  Result<> write_deployment(const Inputs& inputs, Observed& observed, const Memo& before, const Memo& after);
  [[nodiscard]] Result<> check_service_account(const Inputs& inputs) const;
  [[nodiscard]] Result<> remove_deployment(const Json& object, const Observed& observed) const;
  [[nodiscard]] Result<> remove_network_policy(const Json& object) const;
  [[nodiscard]] Result<> remove_volumes(const ObjectKey& key, const kube::Object& object) const;
  [[nodiscard]] std::vector<kube::Object> rivals_of(const Json& object) const;
  Result<> report(const Json& object, const Attempt& attempt, const Observed& observed, exposure::Report exposed);

  const kube::Client& client_;
  Options options_;
  ScalingBoard& board_;
  const cache::Catalogue* catalogue_;
  kube::WorkQueue queue_;
  kube::WorkQueue pods_due_;
  Resolver resolver_;
  CrashReports crash_reports_{client_};
  kube::Cache endpoints_;
  kube::Cache pods_;
  Children deployments_;
  // By kind.
  std::map<std::string, Children> companions_;
  EngineWatch engine_watch_;
  CaptureReports capture_reports_;
  exposure::Controller exposure_;
  cache::Catalogue::Subscription subscription_;
  kube::ControlLoop loop_;
};

}  // namespace davit::controllers::endpoint
