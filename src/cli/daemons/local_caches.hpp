// The cache controller and the agent of `davit up`. Their watches take memory, so they start when first needed.
#pragma once

#include "agent/agent.hpp"
#include "base/notifier.hpp"
#include "controllers/cache/controller.hpp"

namespace davit::cli {

class LocalCaches {
 public:
  LocalCaches(const kube::Client& client, const fs::path& root);

  controllers::cache::ModelCacheIndex& cache_index() { return cache_index_; }
  [[nodiscard]] std::string metrics() const { return has_started_ ? agent_->metrics() : ""; }

 private:
  Notifier needed_;
  controllers::cache::ModelCacheIndex cache_index_;
  controllers::cache::ModelCacheIndex::Subscription subscription_;
  std::unique_ptr<controllers::cache::Controller> controller_;
  std::unique_ptr<agent::Agent> agent_;
  std::atomic<bool> has_started_ = false;
  std::jthread starter_;
};

}  // namespace davit::cli
