// Watches of the pods that some label selectors pick, so that no watch takes in every pod of a cluster.
#pragma once

#include "kube/cache.hpp"

namespace davit::kube {

// Safe to share between threads.
class PodSelections {
 public:
  // `on_change` is told the namespace of a watch whose pods have changed, or have first been listed.
  PodSelections(const Client& client, std::function<void(Json&)> trim,
                std::function<void(const std::string&)> on_change);

  // Makes `owner` want this selector's pods, in place of any it wanted before. Empty until they have been listed. No
  // labels select no pods.
  std::optional<std::vector<Object>> select(const Key& owner, const std::string& labels);
  void release(const Key& owner);

 private:
  const Client& client_;
  std::function<void(Json&)> trim_;
  std::function<void(const std::string&)> on_change_;
  std::mutex mutex_;
  std::map<Key, std::pair<std::string, std::unique_ptr<Cache>>> watches_;
};

}  // namespace davit::kube
