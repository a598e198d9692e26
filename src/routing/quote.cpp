// The part of the router that says what it would make of a request, without taking it.
#include "routing/eligibility.hpp"
#include "routing/router.hpp"

namespace davit::routing {

std::optional<Quote> Router::quote(const Request& request, TimePoint now) {
  candidates_.clear();
  std::ranges::copy_if(replicas_, std::back_inserter(candidates_), [&](const Replica* replica) {
    return is_allowed(*replica, request) && rank_of(*replica, request, now) == 0;
  });
  if (candidates_.empty()) return std::nullopt;
  context_.now = now;
  const Choice choice = choose(options_.strategy, candidates_, request, context_);
  const Replica& replica = *choice.replica;
  const double per_token = replica.latency.seconds_per_prefill_token();
  const auto replicas = static_cast<double>(candidates_.size());
  const TimePoint due = now + delay_for(choice.uncached_tokens * per_token);
  return Quote{.revision = replica.revision,
               .uncached_tokens = choice.uncached_tokens,
               .wait_seconds = (replica.prefill_left(now) + queue_.cost() / replicas) * per_token,
               .passed_seconds = queue_.cost_behind(request.priority, due) / replicas * per_token,
               .seconds_per_prefill_token = per_token,
               .has_measured_prefill = replica.latency.has_measured_prefill(),
               .transfers_ahead = replica.transfers_left(now),
               .seconds_per_transferred_token = replica.latency.seconds_per_transferred_token(),
               .streams = replica.load() + replica.foreign_requests,
               .step_seconds = replica.latency.seconds_per_step(replica.context_tokens),
               .output_tokens = context_.mean_output_tokens,
               .token_gap_seconds = mean_token_gap_};
}

}  // namespace davit::routing
