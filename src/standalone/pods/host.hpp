// What the machine has given one pod, and how its containers reach the rest.
#pragma once

#include "kube/client.hpp"
#include "standalone/folders.hpp"
#include "standalone/pods/gpus.hpp"

namespace davit::standalone {

struct PodHost {
  const kube::Client& client;
  Folders folders;
  // As it was when it started, with its address in the status.
  Json pod;
  GpuGrant gpus;
  // "podman" or "docker"; empty where containers are plain processes.
  std::string container_tool;

  [[nodiscard]] const std::string& address() const { return text_at(pod, "status.podIP"); }
  [[nodiscard]] fs::path folder() const { return folders.pod(uid_of(pod)); }
};

}  // namespace davit::standalone
