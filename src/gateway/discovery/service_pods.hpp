// Finds the pods behind Services. Anyone who can write an EndpointSlice can put any address in it, and the gateway may
// call pods that they may not, so an address counts only if a pod of the Service's own namespace has it.
#pragma once

#include <set>

#include "gateway_api/objects/service.hpp"
#include "http/address.hpp"
#include "kube/cache.hpp"

namespace davit::gateway {

// It watches the whole cluster, and is for one thread.
class ServicePods {
 public:
  struct Member {
    std::shared_ptr<const gateway_api::PodAddresses> pod;
    http::Address address;
  };

  // `on_change` is called on any thread, when an answer that was given since the last `forget_questions` may be old.
  ServicePods(const kube::Client& client, std::function<void()> on_change);

  [[nodiscard]] bool is_synced() const { return slices_.is_synced() && pods_.is_synced(); }
  // The ready ones, each once.
  std::vector<Member> find(const ObjectKey& service, const std::string& port_name);
  // Whether it leads to any of these pods, ready or not.
  bool leads_to(const ObjectKey& service, const std::set<ObjectKey>& pods);
  void forget_questions();

 private:
  template <class T>
  [[nodiscard]] kube::CacheOptions<T> indexed_by(Strings (*terms_of)(const T&));
  template <class T>
  std::vector<std::shared_ptr<const T>> ask(const kube::Cache<T>& cache, const std::string& term);

  std::function<void()> on_change_;
  std::mutex mutex_;
  // Services' keys, and addresses.
  std::set<std::string> asked_;
  kube::Cache<gateway_api::EndpointSlice> slices_;
  kube::Cache<gateway_api::PodAddresses> pods_;
};

}  // namespace davit::gateway
