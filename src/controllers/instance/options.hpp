// How the place where Instances run differs from others. The defaults are a cluster's.
#pragma once

#include "base/files.hpp"
#include "base/json.hpp"

namespace davit::controllers::instance {

struct Options {
  // Davit's own, which holds the Settings and the record of what each Instance has been allowed.
  std::string home_ns;
  // Those whose Secrets no Instance may reach, besides that one.
  Strings closed_namespaces{"kube-system"};
  std::string helper_image = "davit";
  // On one machine: a Node that describes it, and where it keeps caches.
  Json machine;
  fs::path cache_root;

  [[nodiscard]] bool has_nodes() const { return machine.is_null(); }
};

}  // namespace davit::controllers::instance
