// What the gateways say, in their registrations, about the records that they capture.
#pragma once

#include "api/capture.hpp"
#include "kube/cache.hpp"

namespace davit::controllers::endpoint {

class CaptureReports {
 public:
  // `on_change` is told each endpoint whose condition has changed.
  CaptureReports(const kube::Client& client, const std::string& home_ns,
                 std::function<void(const ObjectKey&)> on_change);

  // That of a gateway in trouble, if any is.
  [[nodiscard]] Condition condition_of(const ObjectKey& endpoint) const;
  [[nodiscard]] const kube::Cache<Json>& cache() const { return registrations_; }

 private:
  void gather();

  std::function<void(const ObjectKey&)> on_change_;
  mutable std::mutex mutex_;
  api::CaptureReport worst_;
  kube::Cache<Json> registrations_;
};

}  // namespace davit::controllers::endpoint
