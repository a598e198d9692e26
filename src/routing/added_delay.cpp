#include "routing/added_delay.hpp"

#include <algorithm>
#include <cmath>

namespace davit::routing {
namespace {

// The share of a wait that is passed on to each request already running, whose decoding a prefill stalls.
constexpr double stall_share = 0.1;
// How many decoding steps of a request count against its time to first token: those of the mean answer, within these.
constexpr double fewest_counted_steps = 16;
constexpr double most_counted_steps = 80;
// The share of a needless prefill that is passed on to each request of the mean replica. It is higher while
// gateways do not hear each other, since a prefix that has moved is lost to the others as well.
constexpr double waste_share = 0.5;
constexpr double shared_waste_share = 2;
// A request that waits for a replica is passed by shorter ones, so the queue counts for more than its length.
constexpr double promise_weight = 2;
// What each request in a batch adds to its steps, beyond its context.
constexpr double batch_mate_share = 0.01;
// A replica that has twice as many requests as it was ever seen to run may have to queue them. That is taken to add
// this much to an answer, so that a burst spreads however much faster one replica is thought to be.
constexpr double queueing_share = 0.25;
// Delays that differ by less are not told apart.
constexpr double tie_seconds = 0.002;
// As running requests fill a cache past its roomy usage, the wait for room in it rises to this.
constexpr double full_cache_seconds = 1;
// Loading an adapter into a free slot, and waiting for one to free.
constexpr double adapter_load_seconds = 0.5;
constexpr double adapter_swap_seconds = 2;

struct PoolMeans {
  double requests = 0;
  double foreign_requests = 0;
  double seconds_per_token = 0;
};

PoolMeans means_of(std::span<Replica* const> candidates) {
  PoolMeans pool;
  double reporting = 0;
  double tokens_per_second = 0;
  for (const Replica* replica : candidates) {
    pool.requests += replica->load() + replica->foreign_requests;
    tokens_per_second += 1 / replica->latency.seconds_per_prefill_token();
    if (replica->report) pool.foreign_requests += replica->foreign_requests;
    reporting += replica->report ? 1 : 0;
  }
  const auto count = static_cast<double>(candidates.size());
  return {pool.requests / count, pool.foreign_requests / std::max(reporting, 1.0), count / tokens_per_second};
}

double share(size_t part, size_t whole) {
  return part == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

// What one replica would make of a request.
struct Candidate {
  Replica* replica = nullptr;
  Bisection search;
  // Whether the engine's events can be compared with the prompt, and whether they account for its whole cache.
  bool has_events = false;
  bool is_certain = false;
  double cached_tokens = 0;
  bool is_reported = false;
  double delay = 0;
};

void find_cached(std::span<Replica* const> candidates, const Request& request, std::vector<Candidate>& scored) {
  const std::vector<std::uint64_t>& blocks = request.prompt.blocks();
  const TokenBlocks& exact = request.token_blocks;
  // Most replicas hold the same part of a prompt.
  candidates.front()->prefixes.prefetch(blocks);
  const size_t guess = candidates.front()->prefixes.match(blocks);
  for (Replica* replica : candidates) {
    const bool has_events = !exact.hashes.empty() && exact.block_size == replica->block_size;
    scored.push_back({replica, {blocks.size(), guess}, has_events, has_events && replica->kv_blocks.is_complete()});
  }

  // The searches advance together, so that their waits for memory overlap.
  for (bool all_done = blocks.empty(); !std::exchange(all_done, true);) {
    for (Candidate& candidate : scored) {
      if (candidate.search.is_done()) continue;
      const Replica& replica = *candidate.replica;
      // An engine reports a prompt only once it turns to it, so what was sent last is still taken on trust.
      const double horizon = candidate.is_certain ? replica.backlog.watched_tokens() : replica.prefixes.capacity();
      candidate.search.narrow(replica.prefixes.age_of(blocks[candidate.search.next()]) < horizon);
      if (candidate.search.is_done()) continue;
      replica.prefixes.prefetch(blocks[candidate.search.next()]);
      all_done = false;
    }
  }

  for (Candidate& candidate : scored) {
    const double guessed = share(bytes_in(candidate.search.result()), request.prompt.bytes());
    const size_t held = candidate.has_events ? candidate.replica->kv_blocks.match(exact.hashes) : 0;
    const double reported = share(held * exact.block_size, exact.token_count);
    candidate.cached_tokens = request.tokens * std::max(guessed, reported);
    candidate.is_reported = held > 0 && reported >= guessed;
  }
}

// A replica that cannot be read is taken to be as busy as the rest.
double foreign_requests_of(const Replica& replica, const PoolMeans& pool) {
  return replica.report ? replica.foreign_requests : std::max(replica.foreign_requests, pool.foreign_requests);
}

double added_delay(const Replica& replica, const Request& request, double lacking, const PoolMeans& pool,
                   const RoutingContext& context) {
  const double uncached = request.computed(lacking);
  const double fetched = request.prefill == Prefill::here ? 0 : replica.transfers_left(context.now) + lacking;
  const double transfer = fetched * replica.latency.seconds_per_transferred_token();
  const double foreign = foreign_requests_of(replica, pool);
  const double requests = replica.load() + foreign;
  const double unseen_prompts = replica.report ? std::min(foreign, replica.report->waiting) : 0;
  const double ahead = replica.prefill_left(context.now) + replica.reserved_tokens +
                       promise_weight * replica.promised_tokens + unseen_prompts * context.mean_uncached_tokens;
  const double wait = (ahead + uncached) * replica.latency.seconds_per_prefill_token();
  const double stalls = stall_share * requests * wait;
  // Computing again what another replica holds uses capacity that a busy fleet needs.
  const double waste = (context.has_unheard_gateways ? shared_waste_share : waste_share) * pool.requests * uncached *
                       pool.seconds_per_token;
  const double step =
      (1 + batch_mate_share * (requests + replica.promised_requests) + queueing_share * replica.overload()) *
      replica.latency.seconds_per_step(replica.context_tokens + foreign * context.mean_prompt_tokens);
  const double usage = replica.report ? std::min(replica.report->cache_usage, 1.0) : 0;
  const double crowding = full_cache_seconds * std::max(0.0, usage - roomy_cache_usage) / (1 - roomy_cache_usage);
  const double steps = context.mean_output_tokens == 0
                           ? most_counted_steps
                           : std::clamp(context.mean_output_tokens, fewest_counted_steps, most_counted_steps);
  return wait + transfer + stalls + waste + steps * step + crowding;
}

// A prefix that most prompts share, such as a system prompt, would keep them all from a replica that has never had one,
// though it need compute that only once. So once it has been passed over, it is taken to hold what the best holder
// does, unless that one is idle and has most of the prompt.
bool should_start_unused_replica(const Candidate& holder, const Request& request, size_t replicas,
                                 const RoutingContext& context) {
  return context.dispatches >= 2 * replicas &&
         (holder.replica->load() > 0 || holder.cached_tokens < request.tokens / 2);
}

// The share of a prompt's new part that its home is expected to hold, sent there by an unheard gateway. The more that
// prompts repeat, the likelier that is.
double home_share(const RoutingContext& context) {
  if (!context.has_unheard_gateways) return 0;
  const double repeats = context.mean_saved_tokens / (1 + context.mean_saved_tokens + context.mean_uncached_tokens);
  return 0.15 + 0.8 * repeats;
}

}  // namespace

double adapter_delay(const Replica& replica, std::string_view model) {
  const auto has = [&](const Strings& names) { return std::ranges::find(names, model) != names.end(); };
  if (!replica.report || replica.report->max_adapters == 0 || has(replica.report->active_adapters)) return 0;
  if (!has(replica.adapters) && has(replica.models)) return 0;
  const bool has_room = replica.report->active_adapters.size() < replica.report->max_adapters;
  return has_room ? adapter_load_seconds : adapter_swap_seconds;
}

Choice least_added_delay(std::span<Replica* const> candidates, const Request& request, const RoutingContext& context) {
  thread_local std::vector<Candidate> scored;
  scored.clear();
  find_cached(candidates, request, scored);
  size_t longest = 0;
  double total_cached = 0;
  for (const Candidate& candidate : scored) {
    longest = std::max(longest, candidate.search.result());
    total_cached += candidate.cached_tokens;
  }

  const Candidate& holder = *std::ranges::max_element(scored, {}, &Candidate::cached_tokens);
  const double most_cached = holder.cached_tokens;
  const bool starts_unused = should_start_unused_replica(holder, request, candidates.size(), context);
  const auto credit = [&](const Candidate& candidate) {
    return starts_unused && candidate.replica->last_turn == 0 ? most_cached : candidate.cached_tokens;
  };

  // The first block that no replica is known to hold names what is new about the prompt, in every gateway alike.
  const std::vector<std::uint64_t>& blocks = request.prompt.blocks();
  const std::optional<std::uint64_t> novelty = longest < blocks.size() ? std::optional(blocks[longest]) : std::nullopt;
  const auto distance = [&](const Replica* replica) {
    return novelty ? combine(*novelty, replica->id) : replica->last_turn;
  };
  const Replica* home = novelty ? *std::ranges::min_element(candidates, {}, distance) : nullptr;
  const PoolMeans pool = means_of(candidates);

  double least = INFINITY;
  for (Candidate& candidate : scored) {
    double uncached = request.tokens - credit(candidate);
    if (candidate.replica == home && !candidate.is_certain) {
      uncached -= home_share(context) * (request.tokens - most_cached);
    }
    candidate.delay = added_delay(*candidate.replica, request, uncached, pool, context) +
                      adapter_delay(*candidate.replica, request.model);
    least = std::min(least, candidate.delay);
  }
  std::erase_if(scored, [&](const Candidate& candidate) { return candidate.delay > least + tie_seconds; });
  const auto best = std::ranges::min_element(scored, {}, [&](const Candidate& candidate) {
    const Replica& replica = *candidate.replica;
    // Engines that answer within milliseconds tie however they are loaded.
    const double requests = replica.load() + std::round(foreign_requests_of(replica, pool));
    return std::tuple(-credit(candidate), replica.is_full(context.tolerated_queue), requests, distance(&replica));
  });

  std::string_view reason = best->cached_tokens > 0 ? "cached_prefix" : "least_delay";
  if (best->is_reported) reason = "reported_prefix";
  return {best->replica, request.tokens - best->cached_tokens, reason,
          std::max(0.0, best->cached_tokens - total_cached / static_cast<double>(candidates.size()))};
}

}  // namespace davit::routing
