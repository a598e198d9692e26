// Makes this node hold the models that its LocalModelNode lists, and reports there how far it is.
#pragma once

#include "agent/cache_syncer.hpp"
#include "base/published.hpp"
#include "base/recurring.hpp"
#include "http/server.hpp"
#include "kube/caches.hpp"
#include "kube/control_loop.hpp"

namespace davit::agent {

// Where an agent serves its peers.
struct Post {
  http::Listener listener;
  std::string url;
  std::string certificate;
  http::TlsContext tls;

  // `host` is the address at which others reach it.
  static Result<Post> open(http::Listener listener, const std::string& host);
};

// Works from construction on.
class Agent {
 public:
  Agent(const kube::Client& client, Options options, std::optional<Post> peer_listener);

  [[nodiscard]] std::string metrics() const;

 private:
  struct Report {
    api::NodeReport details;
    StringMap states;
  };

  [[nodiscard]] kube::Cache::Options watch_options(kube::Query query = {});
  [[nodiscard]] std::vector<const kube::Cache*> all_caches() const;
  Result<> reconcile();
  [[nodiscard]] std::optional<Assignment> assignment_for(const Json& entry) const;
  [[nodiscard]] StringMap copy_states_of(const std::string& copy) const;
  Result<> write(const Json& object, const Report& report);
  Result<> remove_unwanted(const std::map<std::string, Assignment>& wanted);

  const kube::Client& client_;
  Options options_;
  // With its address, and nothing else.
  api::NodeReport blank_report_;
  std::optional<http::Server> server_;
  kube::WorkQueue queue_;
  kube::Cache local_node_;
  kube::Caches caches_;
  kube::Cache groups_;
  kube::Cache credentials_;
  ResolvedListings listings_;
  SyncContext context_;
  Published<Report> report_;
  TimePoint reported_at_;
  Recurring<std::string, CacheSyncer> syncers_;
  kube::ControlLoop loop_;
};

}  // namespace davit::agent
