#include "controllers/exposure/ingress.hpp"

#include <algorithm>

#include "controllers/exposure/certificates.hpp"

namespace davit::controllers::exposure {
namespace {

const kube::Resource ingresses{"networking.k8s.io/v1", "Ingress", "ingresses"};
const kube::Resource ingress_classes{"networking.k8s.io/v1", "IngressClass", "ingressclasses", false};

ObjectKey service_key(const Options& options) { return {options.home_ns, options.gateway_service}; }

// One group shares one load balancer among all endpoints. Its idle timeout must outlast a request that waits for a
// model.
Result<Json> render_ingress(const Context& context, const IngressClass& ingress_class) {
  const Json service = TRY(context.client.get(kube::services, service_key(context.options)));
  const bool takes_plain = !find_item(list_at(service, "spec.ports"), "name", "http").is_null();
  const Json backend{{"service", {{"name", name_of(service)}, {"port", {{"name", takes_plain ? "http" : "https"}}}}}};
  const Json paths = Json::array({{{"path", "/"}, {"pathType", "Prefix"}, {"backend", backend}}});
  Json ingress{{"spec", {{"ingressClassName", ingress_class.name}}}};
  Strings arns;
  for (const api::ServedCertificate& served : context.names.certificates) {
    if (!served.key.empty()) continue;
    if (std::ranges::count(arns, served.origin) == 0) arns.push_back(served.origin);
    ingress["spec"]["rules"].push_back({{"host", served.domains.front()}, {"http", {{"paths", paths}}}});
  }
  StringMap settings{{"certificate-arn", join(arns, ",")},
                     {"listen-ports", R"([{"HTTPS":443}])"},
                     {"load-balancer-attributes", "idle_timeout.timeout_seconds=1800"},
                     {"target-type", "ip"},
                     {"backend-protocol", takes_plain ? "HTTP" : "HTTPS"},
                     {"healthcheck-protocol", "HTTP"},
                     {"healthcheck-port", "8081"},
                     {"healthcheck-path", "/readyz"}};
  // Auto Mode takes a group only from the class's parameters.
  if (!ingress_class.is_auto_mode) settings["group.name"] = context.options.home_ns;
  // Only such a load balancer can have IPv6 targets.
  if (text_at(service, "spec.clusterIP").contains(':')) settings["ip-address-type"] = "dualstack";
  for (const auto& [name, value] : settings) {
    ingress["metadata"]["annotations"]["alb.ingress.kubernetes.io/" + name] = value;
  }
  return ingress;
}

}  // namespace

Result<IngressClass> find_ingress_class(const Context& context) {
  if (context.options.gateway_service.empty() || context.wanted.acm_arn.empty()) return IngressClass();
  const Result<std::vector<Json>> listed = context.client.list(ingress_classes, {});
  if (failed_with(listed, Code::denied)) return IngressClass();
  const std::vector<Json> classes = TRY(listed);
  // A cluster that is moving to Auto Mode has both, and its Ingresses stay with the load balancer that they have.
  IngressClass found;
  for (const Json& each : classes) {
    const std::string& controller = text_at(each, "spec.controller");
    if (controller == "ingress.k8s.aws/alb") return IngressClass{name_of(each)};
    if (controller == "eks.amazonaws.com/alb" && found.name.empty()) found = {name_of(each), true};
  }
  return found;
}

Result<> ensure_ingress(const Context& context, const IngressClass& ingress_class) {
  const Options& options = context.options;
  if (options.gateway_service.empty()) return {};
  const std::vector<api::ServedCertificate>& certificates = context.names.certificates;
  const std::string host = fmt::format("{}.{}.svc.cluster.local", options.gateway_service, options.home_ns);
  const Json alias{{"spec", {{"type", "ExternalName"}, {"externalName", host}}}};
  TRY(ensure_child(context.client, kube::services, {context.key().ns, alias_name(context.key())},
                   context.config.metadata,
                   !certificates.empty() && certificates.front().origin.empty() ? alias : Json()));
  // The Ingress belongs to the Secret, and goes with it.
  if (context.secret.is_null()) return {};
  const bool has_keys =
      std::ranges::none_of(certificates, [](const api::ServedCertificate& served) { return served.key.empty(); });
  if (!has_keys && ingress_class.name.empty()) return {};
  const Json ingress = has_keys ? Json() : TRY(render_ingress(context, ingress_class));
  return ensure_child(context.client, ingresses, context.secret_key(), api::ObjectMeta::read(context.secret), ingress);
}

Result<std::string> find_public_address(const Context& context) {
  const Options& options = context.options;
  const bool has_ingress = context.names.certificates.front().key.empty();
  if (!has_ingress && !options.public_address.empty()) return lowercase(options.public_address);
  if (!options.gateway_service.empty()) {
    const Json balancer = TRY(has_ingress ? context.client.get(ingresses, context.secret_key())
                                          : context.client.get(kube::services, service_key(options)));
    for (const Json& point : list_at(balancer, "status.loadBalancer.ingress")) {
      return lowercase(text_at_or(point, "hostname", text_at(point, "ip")));
    }
    if (has_ingress || text_at(balancer, "spec.type") == "LoadBalancer") {
      return fail(Code::conflict, "the load balancer of {} has no address yet", key_of(balancer).text());
    }
  }
  return fail(Code::invalid, "the gateway's public address is unknown")
      .next_step("an administrator can give --public-address, or the gateway's Service a load balancer");
}

}  // namespace davit::controllers::exposure
