#include "gateway/discovery/cluster_discovery.hpp"

namespace davit::gateway {
namespace {

// Any other key in the queue is an endpoint's.
const ObjectKey whole_table{.name = "routes"};

}  // namespace

ClusterDiscovery::ClusterDiscovery(const kube::Client& client, DiscoveryOutput output, capture::Recorder& recorder,
                                   http::Certificates& certificates, const Options& options)
    : own_namespace_(options.peers.ns),
      publisher_(std::move(output)),
      variants_(client, kube::only_if(options.serves_variants, {kube::variants}),
                {.query = {.ns = options.ns},
                 .on_change = [this](const api::VariantAutoscaling& /*variant*/) { request_rebuild(); },
                 .index = [](const api::VariantAutoscaling& variant) { return Strings{variant.metadata.key.ns}; }}),
      hardware_(client, variants_,
                {options.ns, options.prices, options.describe_machine, [this] { request_rebuild(); }}),
      replicas_(client, publisher_.replicas(), hardware_, options.home_ns,
                options.serves_endpoints || options.serves_pools, [this] { request_rebuild(); }),
      endpoints_(client, publisher_, replicas_,
                 {.is_enabled = options.serves_endpoints,
                  .ns = options.ns,
                  .home_ns = options.home_ns,
                  .recorder = recorder,
                  .certificates = certificates,
                  .on_endpoint_change = [this](const ObjectKey& key) { queue_.add(key); },
                  .on_change = [this] { request_rebuild(); }}),
      pools_(client, publisher_, replicas_, variants_,
             {.is_enabled = options.serves_pools, .ns = options.ns, .on_change = [this] { request_rebuild(); }}),
      peers_(client, kube::only_if(!options.peers.labels.empty(), {kube::pods}),
             {.query = options.peers,
              .on_change = [this](const api::Pod& /*peer*/) { request_rebuild(); },
              .trim = api::keep_serving_fields}),
      gateways_(options.serves_gateway_api
                    ? std::make_unique<GatewayDiscovery>(
                          client, gateway_api::Watches::Options{options.home_ns, options.serves_pools,
                                                                [this] { request_rebuild(); }})
                    : nullptr),
      loop_(queue_, {.name = "discovering",
                     .caches = kube::concatenate(
                         {variants_.informers(), replicas_.informers(), endpoints_.informers(), pools_.informers()}),
                     .reconcile = [this](const ObjectKey& key, const std::stop_token& /*stop*/) -> Result<> {
                       reconcile(key);
                       return {};
                     }}) {
  request_rebuild();
}

void ClusterDiscovery::request_rebuild() { queue_.add(whole_table); }

void ClusterDiscovery::reconcile(const ObjectKey& key) {
  replicas_.forget_owners();
  if (key == whole_table) return rebuild();
  if (!endpoints_.refresh(key)) request_rebuild();
}

void ClusterDiscovery::rebuild() {
  const auto serving =
      std::ranges::count_if(peers_.all(), [](const api::PodPtr& pod) { return api::is_serving(*pod); });
  RouteTableBuilder builder{};
  builder.table.own_namespace = own_namespace_;
  builder.table.gateway_pods = std::max(static_cast<std::uint32_t>(serving), 1U);
  endpoints_.add_to(builder);
  pools_.add_to(builder);
  if (gateways_) {
    std::set<ObjectKey> gateway_pods;
    for (const api::PodPtr& pod : peers_.all()) gateway_pods.insert(pod->metadata.key);
    gateways_->add_to(builder, gateway_pods);
  }
  publisher_.publish(std::move(builder));
}

}  // namespace davit::gateway
