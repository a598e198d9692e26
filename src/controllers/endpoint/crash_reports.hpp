// Why an endpoint's engines have exited. The log is read once for each exit.
#pragma once

#include <mutex>

#include "api/pod.hpp"
#include "kube/client.hpp"

namespace davit::controllers::endpoint {

class CrashReports {
 public:
  explicit CrashReports(const kube::Client& client) : client_(client) {}

  // Makes the engine's own error the message of each exit that a pod has not recovered from, and records an Event for
  // each new one. Only one thread at a time may ask about an endpoint.
  void explain(const api::ObjectMeta& endpoint, api::Pods& pods);
  void forget(const ObjectKey& endpoint);

 private:
  struct Report {
    // Tells one exit of a container from the next.
    std::optional<api::ContainerExit> exit;
    // Empty if the log names none.
    std::string cause;
    // False while the log may have been that of the next run.
    bool is_final = false;
  };

  [[nodiscard]] Report find_cause(const api::ObjectMeta& endpoint, const api::Pod& pod,
                                  const api::ContainerStatus& container, Report known) const;

  const kube::Client& client_;
  std::mutex mutex_;
  // By endpoint, and then by the pod's uid.
  std::map<ObjectKey, std::map<std::string, Report>> reports_;
};

}  // namespace davit::controllers::endpoint
