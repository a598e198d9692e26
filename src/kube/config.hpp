// How to reach an API server: from a kubeconfig, or from inside a pod.
#pragma once

#include <string>

#include "base/files.hpp"
#include "base/json.hpp"
#include "http/client.hpp"

namespace davit::kube {

struct Config {
  std::string server;
  // The namespace to use when none is given.
  std::string ns = "default";
  http::ClientOptions transport;
  std::string token;
  // Read again from time to time, since the kubelet replaces it.
  fs::path token_file;
  // A credential plugin, as the kubeconfig describes it; null if there is none.
  Json plugin;
};

// `paths` is one file, or several with colons between. As with kubectl, the first to define a name wins.
Result<Config> load_kubeconfig(std::string_view paths);

bool is_in_cluster();
Result<Config> load_in_cluster_config(const fs::path& account = "/var/run/secrets/kubernetes.io/serviceaccount");

// A kubeconfig for a server that takes a bearer token.
std::string write_kubeconfig(const Config& config);

}  // namespace davit::kube
