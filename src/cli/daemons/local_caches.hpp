// The cache controller and the agent of `davit up`. Their watches take memory, so they start when first needed.
#pragma once

#include "agent/agent.hpp"
#include "base/doorbell.hpp"
#include "controllers/cache/controller.hpp"

namespace davit::cli {

class LocalCaches {
 public:
  LocalCaches(const kube::Client& client, const fs::path& root);

  controllers::cache::Catalogue& catalogue() { return catalogue_; }
  [[nodiscard]] std::string metrics() const { return has_started_ ? agent_->metrics() : ""; }

 private:
  Doorbell needed_;
  controllers::cache::Catalogue catalogue_;
  controllers::cache::Catalogue::Subscription subscription_;
  std::unique_ptr<controllers::cache::Controller> controller_;
  std::unique_ptr<agent::Agent> agent_;
  std::atomic<bool> has_started_ = false;
  std::jthread starter_;
};

}  // namespace davit::cli
