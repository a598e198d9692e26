#include "gateway/discovery/service_pods.hpp"

namespace davit::gateway {
namespace {

using gateway_api::EndpointSlice;
using gateway_api::PodAddresses;

Strings service_of(const EndpointSlice& slice) { return {slice.service.text()}; }

Strings addresses_of(const PodAddresses& pod) { return pod.addresses; }

}  // namespace

template <class T>
kube::CacheOptions<T> ServicePods::indexed_by(Strings (*terms_of)(const T&)) {
  const auto report = [this, terms_of](const T& object) {
    const std::scoped_lock lock(mutex_);
    if (std::ranges::any_of(terms_of(object), [this](const auto& term) { return asked_.contains(term); })) on_change_();
  };
  return {.on_change = report, .on_synced = on_change_, .index = terms_of};
}

// The question is noted first, so that no change can fall between the two.
template <class T>
std::vector<std::shared_ptr<const T>> ServicePods::ask(const kube::Cache<T>& cache, const std::string& term) {
  const std::scoped_lock lock(mutex_);
  asked_.insert(term);
  return cache.find(term);
}

ServicePods::ServicePods(const kube::Client& client, std::function<void()> on_change)
    : on_change_(std::move(on_change)),
      slices_(client, kube::endpoint_slices, indexed_by(service_of)),
      pods_(client, kube::pods, indexed_by(addresses_of)) {}

// A pod with an address of each family is called at its first.
std::vector<ServicePods::Member> ServicePods::find(const ObjectKey& service, const std::string& port_name) {
  std::map<ObjectKey, Member> by_pod;
  for (const auto& slice : ask(slices_, service.text())) {
    const auto port = slice->ports.find(port_name);
    if (port == slice->ports.end() || port->second == 0) continue;
    for (const auto& [address, is_ready] : slice->endpoints) {
      for (const auto& pod : ask(pods_, address)) {
        const bool is_better = !by_pod.contains(pod->key) || address == pod->addresses.front();
        if (is_ready && pod->key.ns == service.ns && is_better) by_pod[pod->key] = {pod, {address, port->second}};
      }
    }
  }
  std::vector<Member> members;
  members.reserve(by_pod.size());
  for (auto& [key, member] : by_pod) members.push_back(std::move(member));
  return members;
}

bool ServicePods::leads_to(const ObjectKey& service, const std::set<ObjectKey>& pods) {
  for (const auto& slice : ask(slices_, service.text())) {
    for (const auto& [address, is_ready] : slice->endpoints) {
      if (std::ranges::any_of(ask(pods_, address), [&](const auto& pod) { return pods.contains(pod->key); })) {
        return true;
      }
    }
  }
  return false;
}

void ServicePods::forget_questions() {
  const std::scoped_lock lock(mutex_);
  asked_.clear();
}

}  // namespace davit::gateway
