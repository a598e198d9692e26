// What the machine has given one pod, and how its containers reach the rest.
#pragma once

#include "kube/client.hpp"
#include "standalone/folders.hpp"
#include "standalone/pods/gpus.hpp"
#include "standalone/pods/spec.hpp"

namespace davit::standalone {

struct PodSandbox {
  const kube::Client& client;
  Folders folders;
  // As it was when it started.
  LocalPod pod;
  std::string address;
  GpuGrant gpus;
  // "podman" or "docker"; empty where containers are plain processes.
  std::string container_tool;

  [[nodiscard]] fs::path folder() const { return folders.pod(pod.metadata.uid); }
};

}  // namespace davit::standalone
