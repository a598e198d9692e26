// The pods that some label selectors pick. Selectors share watches, so that their number costs no threads or sockets:
// one for each of the first few namespaces, which spares a large cluster's other pods, and then one for all the rest.
#pragma once

#include "api/pod.hpp"
#include "kube/cache.hpp"
#include "kube/selector.hpp"

namespace davit::kube {

// Safe to share between threads.
class PodsBySelector {
 public:
  // `on_change` is told each owner whose pods have changed, or have first been listed.
  PodsBySelector(const Client& client, std::function<void(api::Pod&)> trim,
                 std::function<void(const ObjectKey&)> on_change);
  PodsBySelector(const PodsBySelector&) = delete;
  PodsBySelector& operator=(const PodsBySelector&) = delete;
  ~PodsBySelector();

  // Makes `owner` want this selector's pods in its namespace, in place of any it wanted before. Empty until they have
  // been listed. No labels, or labels that cannot be read, select no pods.
  std::optional<api::Pods> select(const ObjectKey& owner, const std::string& labels);
  void release(const ObjectKey& owner);

 private:
  struct Selection {
    std::string labels;
    Selector selector;
    std::shared_ptr<Cache<api::Pod>> watch;
    // Empty when they must be looked for again.
    std::optional<api::Pods> pods;
  };

  std::shared_ptr<Cache<api::Pod>> watch_for(const std::string& ns);
  // `pod` is null when a watch has listed the pods of `ns`, which is empty for all.
  void notify(const std::string& ns, const api::Pod* pod);

  const Client& client_;
  std::function<void(api::Pod&)> trim_;
  std::function<void(const ObjectKey&)> on_change_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Cache<api::Pod>>> watches_;
  std::map<ObjectKey, Selection> selections_;
};

}  // namespace davit::kube
