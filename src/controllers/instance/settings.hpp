// The administrator's choices about Instances, each a Setting object in Davit's own namespace.
#pragma once

#include "kube/simple_controller.hpp"

namespace davit::controllers::instance {

inline constexpr std::string_view privileged_setting = "instance-privileged-allowed";
inline constexpr std::string_view host_path_setting = "instance-host-path-volume-allowed";
inline constexpr std::string_view overcommit_setting = "instance-general-resources-overcommit";
inline constexpr std::string_view derived_types_setting = "instance-type-derived-from-node";
inline constexpr std::string_view static_address_setting = "instance-access-static-address";
inline constexpr std::string_view wildcard_setting = "instance-access-wildcard-dns";

// Safe to share between threads.
class Settings {
 public:
  Settings(const kube::Client& client, std::string home_ns, const std::function<void()>& on_change);

  [[nodiscard]] std::string text(std::string_view name) const;
  [[nodiscard]] bool is_on(std::string_view name) const { return text(name) == "true"; }
  [[nodiscard]] const kube::Cache<Json>& cache() const { return loop_.cache(); }

 private:
  [[nodiscard]] Result<Duration> update_status(const Json& setting) const;

  const kube::Client& client_;
  std::string home_ns_;
  kube::SimpleController<Json> loop_;
};

}  // namespace davit::controllers::instance
