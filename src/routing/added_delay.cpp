#include "routing/added_delay.hpp"

#include <algorithm>
#include <cmath>

namespace davit::routing {
namespace {

// The share of a wait that is passed on to each request already running, whose decoding a prefill stalls.
constexpr double stall_share = 0.1;
// How many decoding steps of a request count against its time to first token.
constexpr double counted_steps = 80;
// The share of a needless prefill that is passed on to each request of the mean replica. It is higher with
// several gateways, since a prefix that has moved is lost to the others as well.
constexpr double waste_share = 0.5;
constexpr double shared_waste_share = 2;
// A request that waits for a replica is passed by shorter ones, so the line counts for more than its length.
constexpr double promise_weight = 2;
// What each request in a batch adds to its steps, beyond its context.
constexpr double batch_mate_share = 0.01;
// Delays that differ by less are not told apart.
constexpr double tie_seconds = 0.002;
// As running requests fill the rest of a cache, the wait for room in it rises to this.
constexpr double roomy_cache_usage = 0.8;
constexpr double full_cache_seconds = 1;
// Loading an adapter into a free slot, and waiting for one to free.
constexpr double adapter_load_seconds = 0.5;
constexpr double adapter_swap_seconds = 2;
// Far enough for a look-up's memory to have arrived when it is needed.
constexpr size_t prefetch_distance = 8;

struct Cached {
  double tokens = 0;
  // Whether the tokens are by the engine's own account, and whether that account is whole.
  bool is_reported = false;
  bool is_certain = false;
};

struct Fleet {
  double requests = 0;
  double foreign_requests = 0;
  double seconds_per_token = 0;
};

Fleet means_of(std::span<Replica* const> candidates) {
  Fleet fleet;
  double reporting = 0;
  double tokens_per_second = 0;
  for (const Replica* replica : candidates) {
    fleet.requests += replica->in_flight + replica->foreign_requests;
    tokens_per_second += 1 / replica->pace.seconds_per_prefill_token();
    if (replica->report) fleet.foreign_requests += replica->foreign_requests;
    reporting += replica->report ? 1 : 0;
  }
  const auto count = static_cast<double>(candidates.size());
  return {fleet.requests / count, fleet.foreign_requests / std::max(reporting, 1.0), count / tokens_per_second};
}

// Looks a prompt up in one replica after another. Most hold the same part of it, so each search starts where the last
// one ended.
class Search {
 public:
  explicit Search(const Request& request) : request_(request), blocks_(request.prompt.blocks()) {}

  void prepare(const Replica& replica) const {
    if (last_ < blocks_.size()) replica.prefixes.prefetch(blocks_[last_]);
    if (last_ > 0) replica.prefixes.prefetch(blocks_[last_ - 1]);
  }

  Cached look_in(const Replica& replica) {
    const TokenBlocks& exact = request_.token_blocks;
    const bool has_events = !exact.hashes.empty() && exact.block_size == replica.block_size;
    // An engine reports a prompt only once it turns to it, so what was sent last is still taken on trust.
    const bool is_certain = has_events && replica.held.is_complete();
    const double horizon = is_certain ? replica.backlog.watched_tokens() : replica.prefixes.capacity();
    last_ = replica.prefixes.match_within(blocks_, horizon, last_);
    longest_ = std::max(longest_, last_);
    const double guessed = last_ == 0 ? 0 : share(bytes_in(last_), request_.prompt.bytes());
    const double reported =
        has_events ? share(replica.held.match(exact.hashes) * exact.block_size, exact.token_count) : 0;
    return {request_.tokens * std::max(guessed, reported), reported > 0 && reported >= guessed, is_certain};
  }

  // The first block that no replica is known to hold. It names what is new about the prompt, in every gateway alike.
  [[nodiscard]] std::optional<std::uint64_t> first_new_block() const {
    return longest_ < blocks_.size() ? std::optional(blocks_[longest_]) : std::nullopt;
  }

 private:
  static double share(size_t part, size_t whole) { return static_cast<double>(part) / static_cast<double>(whole); }

  const Request& request_;
  std::span<const std::uint64_t> blocks_;
  size_t last_ = 0;
  size_t longest_ = 0;
};

struct Offer {
  Replica* replica = nullptr;
  Cached cached;
  double delay = 0;
};

double added_delay(const Replica& replica, double uncached, const Fleet& fleet, const Situation& situation) {
  // A replica that cannot be read is taken to be as busy as the rest.
  const double foreign =
      replica.report ? replica.foreign_requests : std::max(replica.foreign_requests, fleet.foreign_requests);
  const double requests = replica.in_flight + foreign;
  const double unseen_prompts = replica.report ? std::min(foreign, replica.report->waiting) : 0;
  const double ahead = replica.prefill_left(situation.now) + promise_weight * replica.promised_tokens +
                       unseen_prompts * situation.mean_uncached_tokens;
  const double wait = (ahead + uncached) * replica.pace.seconds_per_prefill_token();
  const double stalls = stall_share * requests * wait;
  // Computing again what another replica holds uses capacity that a busy fleet needs.
  const double waste = (situation.gateways == 1 ? waste_share : shared_waste_share) * fleet.requests * uncached *
                       fleet.seconds_per_token;
  const double step = (1 + batch_mate_share * requests) *
                      replica.pace.seconds_per_step(replica.context_tokens + foreign * situation.mean_prompt_tokens);
  const double usage = replica.report ? std::min(replica.report->cache_usage, 1.0) : 0;
  const double crowding = full_cache_seconds * std::max(0.0, usage - roomy_cache_usage) / (1 - roomy_cache_usage);
  return wait + stalls + waste + counted_steps * step + crowding;
}

// The share of a prompt's new part that its home is expected to hold, sent there by another gateway. The more that
// prompts repeat, the likelier that is.
double home_share(const Situation& situation) {
  if (situation.gateways == 1) return 0;
  const double repeats =
      situation.mean_saved_tokens / (1 + situation.mean_saved_tokens + situation.mean_uncached_tokens);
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

Choice least_added_delay(std::span<Replica* const> candidates, const Request& request, const Situation& situation) {
  thread_local std::vector<Offer> offers;
  offers.clear();
  Search search(request);
  double most_cached = 0;
  double total_cached = 0;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (i + prefetch_distance < candidates.size()) search.prepare(*candidates[i + prefetch_distance]);
    offers.push_back({candidates[i], search.look_in(*candidates[i])});
    most_cached = std::max(most_cached, offers.back().cached.tokens);
    total_cached += offers.back().cached.tokens;
  }

  const std::optional<std::uint64_t> novelty = search.first_new_block();
  const auto distance = [&](const Replica* replica) {
    return novelty ? combine(*novelty, replica->id) : replica->last_turn;
  };
  const Replica* home = novelty ? *std::ranges::min_element(candidates, {}, distance) : nullptr;
  const Fleet fleet = means_of(candidates);

  double least = INFINITY;
  for (Offer& offer : offers) {
    double uncached = request.tokens - offer.cached.tokens;
    if (offer.replica == home && !offer.cached.is_certain) {
      uncached -= home_share(situation) * (request.tokens - most_cached);
    }
    offer.delay =
        added_delay(*offer.replica, uncached, fleet, situation) + adapter_delay(*offer.replica, request.model);
    least = std::min(least, offer.delay);
  }
  std::erase_if(offers, [&](const Offer& offer) { return offer.delay > least + tie_seconds; });
  const auto best = std::ranges::min_element(
      offers, {}, [&](const Offer& offer) { return std::pair(-offer.cached.tokens, distance(offer.replica)); });

  std::string_view reason = best->cached.tokens > 0 ? "cached_prefix" : "least_delay";
  if (best->cached.is_reported) reason = "reported_prefix";
  return {best->replica, request.tokens - best->cached.tokens, reason,
          std::max(0.0, best->cached.tokens - total_cached / static_cast<double>(offers.size()))};
}

}  // namespace davit::routing
