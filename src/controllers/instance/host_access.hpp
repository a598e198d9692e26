// Privileged mode and host paths are judged only when gained. What an Instance holds is recorded by its uid in Davit's
// own namespace, where its owner cannot write.
#pragma once

#include "api/instance.hpp"
#include "kube/cache.hpp"

namespace davit::controllers::instance {

struct HostAccessRules {
  bool allows_privileged = false;
  bool allows_host_paths = false;
};

// Null if it asks for none.
Json host_access_of(const api::Instance& instance);
// Fails, naming the field and the Setting, for what is neither held nor allowed.
Result<> check_host_access(const Json& wanted, const Json& held, HostAccessRules rules);

class HostAccessRecords {
 public:
  // `on_found` is told each Instance that has a record.
  HostAccessRecords(const kube::Client& client, std::string home_ns,
                    const std::function<void(const ObjectKey&)>& on_found);

  // Judges the Instance, and records what it then holds.
  [[nodiscard]] Result<> admit(const api::Instance& instance, HostAccessRules rules) const;
  // Removes the records of earlier Instances of this name. An empty uid keeps none.
  [[nodiscard]] Result<> keep_only(const ObjectKey& instance, const std::string& uid) const;
  [[nodiscard]] const kube::Cache<Json>& cache() const { return records_; }

 private:
  const kube::Client& client_;
  std::string home_ns_;
  kube::Cache<Json> records_;
};

}  // namespace davit::controllers::instance
