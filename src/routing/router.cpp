#include "routing/router.hpp"

#include <algorithm>

namespace davit::routing {
namespace {

// A request lets shorter ones pass for this many times its own prefill.
constexpr double delay_per_work = 10;
// A pass over the queue ends once this many requests have preferred to go on waiting, or fewer in a large pool.
constexpr size_t most_passed_over = 64;
constexpr size_t evaluations_per_pass = 2048;
// A replica that is passed over for this many times its share of turns begins to be thought ordinary again.
constexpr size_t neglected_rounds = 10;
// What a request costs its team beyond its prompt, in tokens.
constexpr double cost_of_answer = 256;
// A replica that has just been found stalled has this long to answer a probe before its requests leave it.
constexpr Duration stall_grace = 1500ms;

bool is_allowed(const Replica& replica, const Request& request) {
  return (request.group == 0 || replica.group == request.group) &&
         (request.subset.empty() || std::ranges::binary_search(request.subset, replica.id));
}

bool lists(const Replica& replica, std::string_view model) {
  return replica.models.empty() || std::ranges::find(replica.models, model) != replica.models.end();
}

// Lower is better. Only the best rank that the pool has is used, so a request waits for a busy healthy replica in
// preference to taking an ejected one, and yet a pool that is all ejected is still tried.
int rank_of(const Replica& replica, const Request& request, TimePoint now) {
  const int unlisted_penalty = lists(replica, request.model) ? 0 : 3;
  if (&replica == request.avoid) return unlisted_penalty + 2;
  return unlisted_penalty + (replica.health.may_take_request(now) && !replica.is_probed ? 0 : 1);
}

}  // namespace

void Router::update(Options options, std::vector<Replica*> replicas, TimePoint now) {
  options_ = options;
  context_.gateways = options.gateways;
  replicas_ = std::move(replicas);
  for (Replica* replica : replicas_) replica->latency.share_costs_with(typical_latency_);
  centre_latency_models();
  advance(now);
}

void Router::enter(ActiveRequest& active, TimePoint now) {
  const Request& request = *active.request;
  active.arrived = now;
  if (request.avoid == nullptr) {
    ++stats_.requests;
    stats_.prompt_tokens += request.tokens;
  }
  Choice choice;
  if (queue_.empty()) {
    choice = try_dispatch(active, DispatchMode::when_ready, now);
    if (active.choice.replica != nullptr) return;
  } else if (find_candidates(request, DispatchMode::at_once, now); !candidates_.empty()) {
    context_.now = now;
    choice = choose(options_.strategy, candidates_, request, context_);
  }
  const double work = choice.replica != nullptr ? choice.uncached_tokens : request.tokens;
  const double seconds = work * typical_latency_.seconds_per_prefill_token();
  const Duration delay = from_seconds(std::min(delay_per_work * seconds, to_seconds(options_.overdue_after)));
  active.place = {request.priority, std::string(request.team), now, now + delay, ++turns_, work + cost_of_answer};
  queue_.add(active, *active.place);
  if (queue_.size() > 1) advance(now);
}

void Router::note_first_byte(ActiveRequest& active, HealthSignal health_signal, TimePoint now) {
  Replica& replica = *active.choice.replica;
  // An answer may still fail, so a success is counted only when the request leaves.
  active.is_answered = health_signal == HealthSignal::success;
  if (active.is_answered) {
    replica.health.readmit();
  } else {
    replica.health.observe(health_signal, now);
  }
  replica.note_first_byte(*active.request, active.booking, active.is_answered, now);
  if (active.request->streamed && active.is_answered) count_start(active, now);
  advance(now);
}

void Router::leave(ActiveRequest& active, HealthSignal health_signal, const std::optional<Usage>& usage,
                   TimePoint now) {
  withdraw(active);
  Replica* replica = std::exchange(active.choice.replica, nullptr);
  if (replica == nullptr) return;
  const bool went_well = health_signal == HealthSignal::unknown && active.is_answered && !replica->stall.is_stalled();
  replica->health.observe(went_well ? HealthSignal::success : health_signal, now);
  if (usage) {
    answers_ = std::min(answers_ + 1, 256.0);
    context_.mean_output_tokens += (std::max(usage->output_tokens, 1.0) - context_.mean_output_tokens) / answers_;
  }
  replica->release(*active.request, active.booking, usage, now);
  advance(now);
}

void Router::observe(Replica& replica, std::optional<LoadReport> report, TimePoint now) {
  replica.observe(std::move(report), now);
  advance(now);
}

void Router::check_progress(Replica& replica, bool has_output, TimePoint now) {
  const bool was_ejected = replica.health.is_ejected();
  replica.check_progress(has_output, now);
  if (replica.health.is_ejected() != was_ejected) advance(now);
}

void Router::advance(TimePoint now) {
  if (queue_.empty()) return;
  const auto any_is_ready = [&] {
    return std::ranges::any_of(replicas_, [&](const Replica* replica) { return is_ready(*replica, 0, now); });
  };
  if (!any_is_ready()) return;
  bool any_ready = true;
  size_t skips_left = std::clamp<size_t>(evaluations_per_pass / replicas_.size(), 4, most_passed_over);
  queue_.serve(now - options_.overdue_after, [&](ActiveRequest& active) {
    if (!any_ready || skips_left == 0) return RequestQueue::Outcome::stop;
    const Choice choice = try_dispatch(active, DispatchMode::when_ready, now);
    if (active.choice.replica != nullptr) {
      any_ready = any_is_ready();
      return RequestQueue::Outcome::served;
    }
    // Those behind it must see the queue that has formed for this replica, or a popular prefix would never spread.
    if (choice.replica != nullptr) {
      choice.replica->promised_tokens += choice.uncached_tokens;
      --skips_left;
    }
    return RequestQueue::Outcome::passed_over;
  });
  for (Replica* replica : replicas_) replica->promised_tokens = 0;
}

bool Router::dispatch_now(ActiveRequest& active, TimePoint now) {
  const RequestQueue::Place place = *active.place;
  if (try_dispatch(active, DispatchMode::at_once, now).replica == nullptr) return false;
  queue_.remove(place);
  return true;
}

void Router::withdraw(ActiveRequest& active) {
  if (active.place) queue_.remove(*std::exchange(active.place, std::nullopt));
}

bool Router::has_replica_for(const Request& request) const {
  return std::ranges::any_of(replicas_, [&](const Replica* replica) { return is_allowed(*replica, request); });
}

// Of a server of unknown kind, silence may only mean that it is slow to begin.
bool Router::should_move(const ActiveRequest& active, TimePoint now) const {
  const Replica& own = *active.choice.replica;
  if (!own.has_reported() || own.stall.overdue() < stall_grace) return false;
  if (now - active.booking.sent_at < own.stall.allowance()) return false;
  return std::ranges::any_of(replicas_, [&](const Replica* other) {
    return other != &own && is_allowed(*other, *active.request) && lists(*other, active.request->model) &&
           !other->health.is_ejected();
  });
}

std::vector<const Replica*> Router::fallbacks_for(const ActiveRequest& active, size_t count, TimePoint now) {
  find_candidates(*active.request, DispatchMode::at_once, now);
  std::erase(candidates_, active.choice.replica);
  const auto end = candidates_.begin() + static_cast<std::ptrdiff_t>(std::min(count, candidates_.size()));
  std::ranges::partial_sort(candidates_, end, {}, &Replica::in_flight);
  return {candidates_.begin(), end};
}

// Returns how many replicas the request is allowed, whether or not they are candidates.
size_t Router::find_candidates(const Request& request, DispatchMode mode, TimePoint now) {
  candidates_.clear();
  size_t allowed = 0;
  int best_rank = std::numeric_limits<int>::max();
  for (Replica* replica : replicas_) {
    if (!is_allowed(*replica, request)) continue;
    ++allowed;
    const int rank = rank_of(*replica, request, now);
    if (rank < best_rank) {
      best_rank = rank;
      candidates_.clear();
    }
    if (rank > best_rank || replica->is_at_limit()) continue;
    // A rule that weighs delay may find a busy replica worth waiting for. The others take the first that frees.
    const bool is_passed_over =
        mode == DispatchMode::when_ready && !uses_caches(options_.strategy) && replica->is_full();
    if (!is_passed_over) candidates_.push_back(replica);
  }
  return allowed;
}

Choice Router::try_dispatch(ActiveRequest& active, DispatchMode mode, TimePoint now) {
  const Request& request = *active.request;
  active.alternatives = find_candidates(request, mode, now);
  const auto is_free = [&](const Replica* replica) { return is_ready(*replica, 0, now); };
  // One that waits for replicas that are all busy must not use up the pass of those that wait for others.
  const bool are_all_busy =
      mode == DispatchMode::when_ready && active.place && std::ranges::none_of(candidates_, is_free);
  if (candidates_.empty() || are_all_busy) return {};
  context_.now = now;
  const Choice choice = choose(options_.strategy, candidates_, request, context_);
  if (mode == DispatchMode::when_ready && !is_ready(*choice.replica, choice.uncached_tokens, now)) return choice;

  const double weight = std::max(1.0 / 128, 1 / static_cast<double>(++turns_));
  context_.mean_prompt_tokens += weight * (request.tokens - context_.mean_prompt_tokens);
  context_.mean_uncached_tokens += weight * (choice.uncached_tokens - context_.mean_uncached_tokens);
  context_.mean_saved_tokens += weight * (choice.saved_tokens - context_.mean_saved_tokens);
  active.place.reset();
  active.choice = choice;
  active.booking = choice.replica->book(request, choice.uncached_tokens, turns_, now);
  if (!request.streamed) {
    const double seconds =
        (active.booking.ahead + choice.uncached_tokens) * choice.replica->latency.seconds_per_prefill_token();
    count_start(active, now + from_seconds(seconds));
  }
  choice.replica->reused_tokens += choice.saved_tokens;
  Replica& other = *replicas_[turns_ % replicas_.size()];
  if (turns_ - other.last_turn > neglected_rounds * replicas_.size()) other.latency.decay();
  other.reused_tokens *= 0.95;
  if (++context_.dispatches % replicas_.size() == 0) centre_latency_models();
  on_dispatch_(active);
  return choice;
}

// A prompt so long that it would be late on an idle replica says nothing of how many there should be.
void Router::count_start(const ActiveRequest& active, TimePoint first_token) {
  const Duration own =
      from_seconds(active.booking.uncached * active.choice.replica->latency.seconds_per_prefill_token());
  const Duration took = first_token - active.arrived;
  ++stats_.started;
  if (took > options_.first_token_target && took - own > options_.first_token_target / 2) ++stats_.late;
}

void Router::centre_latency_models() {
  std::vector<LatencyModel*> models;
  for (Replica* replica : replicas_) models.push_back(&replica->latency);
  LatencyModel::normalise(models);
}

bool Router::is_ready(const Replica& replica, double uncached_tokens, TimePoint now) const {
  if (replica.is_at_limit() || replica.is_full()) return false;
  const double queued_per_replica = static_cast<double>(queue_.size()) / static_cast<double>(replicas_.size());
  return !uses_caches(options_.strategy) || replica.can_begin(uncached_tokens, queued_per_replica, now);
}

}  // namespace davit::routing
