// The one listing of each model that all nodes go by, kept in a ConfigMap. The first agent to propose one decides, so
// all hold the same commit and the source is asked once. Hashes that the source did not give are added later,
// and so are files that were left out at first.
#pragma once

#include "kube/cache.hpp"
#include "weights/record.hpp"

namespace davit::agent {

class ResolvedListings {
 public:
  ResolvedListings(const kube::Client& client, std::string ns, std::function<void(const Json&)> on_change);

  [[nodiscard]] const kube::Cache<Json>& cache() const { return cache_; }
  [[nodiscard]] std::optional<weights::Listing> find(const std::string& copy) const;
  // Gives the listing that then stands.
  [[nodiscard]] Result<weights::Listing> propose(const std::string& copy, const weights::Listing& listing) const;
  // For a listing that the source no longer has.
  [[nodiscard]] Result<> withdraw(const std::string& copy) const;

 private:
  [[nodiscard]] ObjectKey key_for(const std::string& copy) const { return {ns_, "davit-pin-" + copy}; }

  const kube::Client& client_;
  std::string ns_;
  kube::Cache<Json> cache_;
};

}  // namespace davit::agent
