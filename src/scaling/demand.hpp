// What a gateway tells the scaler: for each pool with any traffic, what came since its last report and what is there
// now.
#pragma once

#include "base/object.hpp"
#include "routing/router.hpp"

namespace davit::scaling {

// For an engine that has shown no limit on its batch. It is vLLM's default.
inline constexpr double default_max_running = 256;

// The mean request of some traffic. Lengths are in tokens.
struct RequestShape {
  double prompt = 0;
  double uncached = 0;
  double output = 0;
  // In seconds. It is measured only where there is a target for it.
  double token_gap = 0;
  // For how many seconds its KV cache takes up a replica's link.
  double transfer = 0;
};

struct ReplicaDemand {
  // Its pod's.
  std::string name;
  // In seconds, as the router has learned them.
  double per_prefill_token = 0;
  double per_step = 0;
  double per_context_token = 0;
  // How many requests it can run at once, and how many tokens their contexts may have.
  double max_running = 0;
  double cache_tokens = 0;
  double in_flight = 0;
  // How much of the pool's recent reuse of prefixes it served, from 0 to 1.
  double reuse_share = 0;
  // For how much longer than they should have its requests have waited with no sign of work.
  double stalled_seconds = 0;
  bool has_answered = false;
  // How long the first request that it answered waited for its first token; zero until then.
  double first_answer_seconds = 0;

  // The share of a second that one such request takes up, when the replica is as full as its cache allows, and the gap
  // between tokens if there is a target for that. It is the share of the replica's link, if that is greater.
  [[nodiscard]] double seconds_for(const RequestShape& shape, std::optional<Duration> token_gap = {}) const;
};

// As SageMaker counts them.
struct Invocations {
  double count = 0;
  double client_errors = 0;
  double server_errors = 0;
  double seconds = 0;

  // What these running totals have gained. Totals that have started again are taken whole.
  [[nodiscard]] Invocations since(const Invocations& before) const;
};

struct EndpointDemand {
  std::string name;
  // Requests that wait for this endpoint alone to have a replica.
  double held = 0;
  double in_flight = 0;
  Invocations invocations;
};

struct Demand {
  std::string ns;
  // The names that reach the pool.
  Strings models;
  // Whether it is the pool of their prefill replicas. Each request is then one prompt that was split.
  bool is_prefill = false;
  // Whether a threshold decides which prompts are.
  bool has_threshold = false;

  // Since the last report.
  double requests = 0;
  double prompt_tokens = 0;
  double started = 0;
  double late = 0;

  RequestShape typical;
  // Of decoders: what `typical.transfer` is among the requests that were split.
  double transfer_if_split = 0;
  double running = 0;
  double waiting = 0;
  std::vector<ReplicaDemand> replicas;
  std::vector<EndpointDemand> endpoints;

  [[nodiscard]] bool is_active() const { return requests + started + running + waiting > 0; }
  [[nodiscard]] bool has_stalled_replica() const;
  // Takes in another gateway's report of the same moment.
  void add(const Demand& other);
  // Takes in a later report from the same gateway.
  void merge_later(Demand later);
  void clear_counts();
  // For prefill replicas. A transfer takes up the links at both of its ends, but only decoders show how long it lasts.
  void take_transfer_time(const Demand& decoders) { typical.transfer = decoders.transfer_if_split; }
};

// `reported` is the router's traffic as of the last report, and is brought up to date.
Demand demand_on(const routing::Router& router, routing::RouterStats& reported,
                 const std::function<std::string(const routing::Replica&)>& name_of);

}  // namespace davit::scaling
