// Copies listeners' certificates into Davit's namespace. The operator may get a tenant's Secret by name, but may watch
// none, so each is read again from time to time.
#pragma once

#include "gateway_api/watch/watches.hpp"

namespace davit::controllers::gateway {

inline constexpr Duration certificate_interval = 5s;

class CertificateCopier {
 public:
  CertificateCopier(const kube::Client& client, const gateway_api::Watches& watches)
      : client_(client), watches_(watches) {}

  // Brings the copies in step with the Secrets that `objects` want, and tells it why any cannot be used. `owner` is the
  // gateways' own Service. Where the API fails, a copy stays as it is.
  Result<> converge(gateway_api::Objects& objects, const api::ObjectMeta& owner);

 private:
  struct Reading {
    Result<http::Identity> identity;
    TimePoint at;
  };

  Result<> refresh(const ObjectKey& source, const api::ObjectMeta& owner);

  const kube::Client& client_;
  const gateway_api::Watches& watches_;
  std::map<ObjectKey, Reading> readings_;
};

}  // namespace davit::controllers::gateway
