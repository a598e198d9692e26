#include "gateway/peers/registration.hpp"

#include "api/traffic.hpp"
#include "base/digest.hpp"
#include "base/encoding.hpp"

namespace davit::gateway {

Registration::Registration(const kube::Client& client, const Options& options, capture::Recorder& recorder,
                           PeerSet& peers)
    : client_(client), recorder_(recorder) {
  // On a cluster the chart gives the pod's address and identity, and the Secret goes when the pod does.
  const http::Address address{http::own_host(options.admin_address), options.admin_address.port};
  const ObjectKey key{options.ns, "davit-gateway-" + sha256_hex(environment("POD_UID") + address.text()).substr(0, 12)};
  secret_ = kube::secrets.stub(key);
  secret_["metadata"]["labels"] = {{api::gateway_label, "true"}};
  secret_["data"] = {{"url", to_base64(fmt::format("http://{}/demand", address.text()))},
                     {"inference", to_base64(options.inference_url)},
                     {"token", to_base64(options.token)}};
  if (const std::string uid = environment("POD_UID"); !uid.empty()) {
    secret_["metadata"]["ownerReferences"] = {
        {{"apiVersion", "v1"}, {"kind", "Pod"}, {"name", environment("POD_NAME")}, {"uid", uid}}};
  }

  const auto look = [this, key] { queue_.add(key); };
  cache_.emplace(client, kube::secrets,
                 kube::Cache<Json>::Options{.query = {key.ns, std::string(api::gateway_label)},
                                            .on_change = [look](const Json& /*secret*/) { look(); },
                                            .on_synced = look});
  loop_.emplace(queue_, kube::ControlLoop::Options{
                            .name = "registering",
                            .reconcile = [this, &peers](const ObjectKey& /*own*/, const std::stop_token& /*stop*/) {
                              if (cache_->is_synced()) peers.name(others());
                              return write();
                            }});
  recorder_.listen(look);
}

Result<> Registration::write() {
  Json wanted = secret_;
  if (const api::CaptureReport report = recorder_.report(); !report.empty()) {
    wanted["data"][api::capture_report_entry] = to_base64(api::write_capture_report(report));
  }
  const kube::Object stored = cache_->get(key_of(wanted));
  if (stored && at(*stored, "data") == wanted["data"]) return {};
  TRY(stored ? client_.replace(kube::secrets, wanted) : client_.create(kube::secrets, wanted));
  return {};
}

std::vector<PeerAddress> Registration::others() const {
  std::vector<PeerAddress> peers;
  for (const kube::Object& secret : cache_->all()) {
    const api::GatewayAddress gateway = api::read_gateway_address(*secret);
    const Result<http::Url> admin = http::parse_url(gateway.admin_url);
    if (admin && key_of(*secret) != key_of(secret_)) peers.push_back({admin->address, gateway.token});
  }
  return peers;
}

Registration::~Registration() {
  recorder_.listen({});
  loop_.reset();
  // If this fails, the operator removes it once it has been silent for long enough.
  std::ignore = client_.remove(kube::secrets, key_of(secret_));
}

}  // namespace davit::gateway
