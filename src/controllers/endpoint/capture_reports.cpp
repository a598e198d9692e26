#include "controllers/endpoint/capture_reports.hpp"

#include "api/traffic.hpp"

namespace davit::controllers::endpoint {

CaptureReports::CaptureReports(const kube::Client& client, const std::string& home_ns,
                               std::function<void(const ObjectKey&)> on_change)
    : on_change_(std::move(on_change)),
      registrations_(client, kube::secrets,
                     {.query = {home_ns, std::string(api::gateway_label)},
                      .on_change = [this](const Json& /*secret*/) { gather(); }}) {}

void CaptureReports::gather() {
  api::CaptureReport worst;
  for (const kube::Object& secret : registrations_.all()) {
    const std::string text = secret_entry(*secret, api::capture_report_entry);
    for (const auto& [key, condition] : api::read_capture_report(text)) {
      if (Condition& known = worst.try_emplace(key, condition).first->second; known.holds) known = condition;
    }
  }
  const std::scoped_lock lock(mutex_);
  worst_.swap(worst);
  for (const auto& [key, condition] : worst_) {
    if (const auto earlier = worst.extract(key); !earlier || earlier.mapped() != condition) on_change_(key);
  }
  for (const auto& [key, condition] : worst) on_change_(key);
}

Condition CaptureReports::condition_of(const ObjectKey& endpoint) const {
  const std::scoped_lock lock(mutex_);
  if (const auto found = worst_.find(endpoint); found != worst_.end()) return found->second;
  return {std::string(api::capture_condition), false, "NoGateway", "no gateway has reported on this endpoint"};
}

}  // namespace davit::controllers::endpoint
