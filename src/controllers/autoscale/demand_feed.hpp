// Holds a stream from each gateway that has registered, and adds up what they report.
#pragma once

#include "kube/cache.hpp"
#include "scaling/demand.hpp"

namespace davit::controllers::autoscale {

struct GatewayReports {
  // One for each pool with any traffic.
  std::vector<scaling::Demand> pools;
  size_t gateways = 0;
  // Those of them whose traffic is unknown.
  size_t silent = 0;
};

class DemandFeed {
 public:
  // `on_held` is called, on another thread, when a report shows requests that have no replica to wait for.
  DemandFeed(const kube::Client& client, const std::string& ns, std::function<void()> on_held);
  ~DemandFeed();

  // With `consume`, what is counted is not counted again.
  GatewayReports read(bool consume);

 private:
  class Stream;

  void follow(const ObjectKey& secret);

  const kube::Client& client_;
  std::function<void()> on_held_;
  http::Client transport_{{.use_proxy = false}};
  std::mutex mutex_;
  std::map<ObjectKey, std::unique_ptr<Stream>> streams_;
  kube::Cache<Json> registrations_;
};

}  // namespace davit::controllers::autoscale
