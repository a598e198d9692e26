#include "routing/router.hpp"

#include <algorithm>

#include "routing/eligibility.hpp"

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
// A replica is kept this long for a peer's request whose turn it is, in case the peer sees things otherwise. Among
// equal priorities the order matters less than an idle replica.
constexpr Duration longest_reservation = 500ms;
constexpr Duration longest_reservation_among_equals = 25ms;
// About this many of the latest requests make up a mean.
constexpr std::uint64_t prompts_in_mean = 128;
constexpr std::uint64_t answers_in_mean = 256;
constexpr std::uint64_t gaps_in_mean = 32;

void add_to_mean(double& mean, double value, std::uint64_t count) {
  mean += (value - mean) / static_cast<double>(count);
}

}  // namespace

void Router::update(Options options, std::vector<Replica*> replicas, TimePoint now) {
  configure(options, std::move(replicas));
  advance(now);
}

void Router::configure(Options options, std::vector<Replica*> replicas) {
  options_ = options;
  context_.has_unheard_gateways = !options.share.is_whole();
  replicas_ = std::move(replicas);
  for (Replica* replica : replicas_) {
    replica->share = options.share;
    replica->latency.share_costs_with(typical_latency_);
  }
  centre_latency_models();
}

void Router::enter(ActiveRequest& active, TimePoint now) {
  const Request& request = *active.request;
  active.arrived = now;
  active.id = ++arrivals_;
  active.position = own_requests_.size();
  own_requests_.push_back(&active);
  collisions_.note_own_arrival(now);
  if (request.is_first_entry()) {
    ++stats_.requests;
    stats_.prompt_tokens += request.tokens;
  }
  const bool is_first = queue_.empty();
  const Choice choice = choose_for(active, is_first ? DispatchMode::when_ready : DispatchMode::at_once, now);
  const double work = request.computed(choice.replica != nullptr ? choice.uncached_tokens : request.tokens);
  const double seconds = work * typical_latency_.seconds_per_prefill_token();
  const bool awaits_exchange =
      active.alternatives > 1 && collisions_.is_worth_waiting(seconds, options_.share.heard - 1);
  if (is_first && !awaits_exchange && choice.replica != nullptr && is_ready_for(request, choice, now)) {
    return dispatch(active, choice, now);
  }
  if (awaits_exchange) active.not_before = now + Collisions::window;
  enqueue(active, delay_for(seconds), work + cost_of_answer);
  if (has_listeners()) link_->publish(active.as_queued());
  if (!is_first || awaits_exchange) advance(now);
}

Duration Router::delay_for(double prefill_seconds) const {
  return from_seconds(std::min(delay_per_work * prefill_seconds, to_seconds(options_.overdue_after)));
}

void Router::enqueue(ActiveRequest& active, Duration delay, double cost) {
  const Request& request = *active.request;
  active.place = {request.priority,
                  std::string(request.team),
                  active.arrived,
                  active.arrived + delay,
                  ++arrivals_,
                  cost,
                  request.prefill != Prefill::here};
  queue_.add(active, *active.place);
  waiting_ += active.is_peers ? 0 : 1;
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
  if (has_listeners()) link_->publish({active.id, now, FirstByte{active.is_answered}});
  if (active.request->streamed && active.is_answered) count_start(active, now);
  advance(now);
}

void Router::leave(ActiveRequest& active, HealthSignal health_signal, const std::optional<Usage>& usage,
                   TimePoint now) {
  own_requests_.back()->position = active.position;
  own_requests_[active.position] = own_requests_.back();
  own_requests_.pop_back();
  if (has_listeners()) link_->publish({active.id, now, Ended{usage}});
  Replica* replica = active.choice.replica;
  if (replica != nullptr && usage) count_token_gaps(active, usage->output_tokens, now);
  release(active, usage, now);
  if (replica == nullptr) return;
  const bool went_well = health_signal == HealthSignal::unknown && active.is_answered && !replica->stall.is_stalled();
  replica->health.observe(went_well ? HealthSignal::success : health_signal, now);
  advance(now);
}

void Router::release(ActiveRequest& active, const std::optional<Usage>& usage, TimePoint now) {
  withdraw(active);
  Replica* replica = std::exchange(active.choice.replica, nullptr);
  if (replica == nullptr) return;
  if (usage) {
    add_to_mean(context_.mean_output_tokens, std::max(usage->output_tokens, 1.0),
                std::min(++context_.answers, answers_in_mean));
  }
  active.replica_seconds = replica->release(*active.request, active.booking, usage, now);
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
  // Peers give turns to their own requests.
  const bool has_made_pass = waiting_ > 0 && serve_queue(now);
  if (!has_made_pass && !has_reservations_) return;
  has_reservations_ = false;
  for (Replica* replica : replicas_) {
    if (replica->reserved_requests > 0 && link_ != nullptr) link_->request_advance();
    if (replica->reserved_requests == 0 && !replica->has_lapsed) replica->reserved_since.reset();
    has_reservations_ = has_reservations_ || replica->reserved_since;
    replica->promised_tokens = replica->reserved_tokens = 0;
    replica->promised_requests = replica->reserved_requests = 0;
    replica->has_lapsed = false;
  }
}

// False if no replica is ready for any request.
bool Router::serve_queue(TimePoint now) {
  using enum RequestQueue::Outcome;
  const auto any_is_ready = [&] {
    measure_tolerated_queue();
    return std::ranges::any_of(replicas_, [&](const Replica* replica) {
      return queue_.has_prefilled() ? has_room(*replica) : is_ready(*replica, 0, now);
    });
  };
  if (!any_is_ready()) return false;
  bool any_ready = true;
  size_t skips_left = std::clamp<size_t>(evaluations_per_pass / replicas_.size(), 4, most_passed_over);
  queue_.serve(now - options_.overdue_after, [&](ActiveRequest& active) {
    if (!any_ready || skips_left == 0 || waiting_ == 0) return stop;
    const Choice choice = choose_for(active, DispatchMode::when_ready, now);
    if (choice.replica == nullptr) return passed_over;
    if (is_ready_for(*active.request, choice, now)) {
      const RequestQueue::Outcome outcome = give_turn(active, choice, now);
      if (outcome != passed_over) any_ready = any_is_ready();
      return outcome;
    }
    // Those behind it must see the queue that has formed for this replica, or a popular prefix would never spread.
    ++choice.replica->promised_requests;
    choice.replica->promised_tokens += active.request->computed(choice.uncached_tokens);
    --skips_left;
    return passed_over;
  });
  return true;
}

// A peer makes the same pass over the same queue, and so will send its request where this one keeps a place for it.
RequestQueue::Outcome Router::give_turn(ActiveRequest& active, const Choice& choice, TimePoint now) {
  Replica& replica = *choice.replica;
  if (active.is_peers) {
    const bool outranks_any = active.place->priority > queue_.lowest_priority();
    replica.reserved_since = replica.reserved_since.value_or(now);
    if (now - *replica.reserved_since > (outranks_any ? longest_reservation : longest_reservation_among_equals)) {
      replica.has_lapsed = true;
      return RequestQueue::Outcome::passed_over;
    }
  } else if (now >= active.not_before) {
    active.place.reset();
    --waiting_;
    dispatch(active, choice, now);
    return RequestQueue::Outcome::served;
  }
  ++replica.reserved_requests;
  (active.request->streamed ? replica.reserved_tokens : replica.promised_tokens) +=
      active.request->computed(choice.uncached_tokens);
  return RequestQueue::Outcome::reserved;
}

void Router::count_turn(ActiveRequest& active, TimePoint now) {
  if (active.place) queue_.remove_served(*std::exchange(active.place, std::nullopt), now - options_.overdue_after);
}

bool Router::dispatch_now(ActiveRequest& active, TimePoint now) {
  const Choice choice = choose_for(active, DispatchMode::at_once, now);
  if (choice.replica == nullptr) return false;
  withdraw(active);
  dispatch(active, choice, now);
  return true;
}

void Router::give_up(ActiveRequest& active, TimePoint now) {
  withdraw(active);
  if (has_listeners()) link_->publish({active.id, now, Ended{}});
}

void Router::withdraw(ActiveRequest& active) {
  if (!active.place) return;
  queue_.remove(*std::exchange(active.place, std::nullopt));
  waiting_ -= active.is_peers ? 0 : 1;
}

void Router::republish() {
  std::vector<ActiveRequest*> in_order = own_requests_;
  std::ranges::sort(in_order, {},
                    [](const ActiveRequest* active) { return std::pair(active->booking.turn, active->id); });
  for (const ActiveRequest* active : in_order) {
    if (active->place) link_->publish(active->as_queued());
    if (active->choice.replica != nullptr) link_->publish(active->as_dispatched());
    // The backlog that it found is no longer known, so its time must teach nothing.
    if (active->booking.first_byte_at) link_->publish({active->id, *active->booking.first_byte_at, FirstByte{}});
  }
}

void Router::adopt(const LearnedPool& learned) {
  typical_latency_.adopt(learned.costs);
  if (context_.dispatches >= std::min(learned.traffic.dispatches, prompts_in_mean)) return;
  context_ = learned.traffic;
  context_.has_unheard_gateways = !options_.share.is_whole();
}

void Router::adopt(const LearnedReplica& learned) {
  const auto replica = std::ranges::find(replicas_, learned.id, &Replica::id);
  if (replica == replicas_.end()) return;
  (*replica)->adopt(learned);
  if ((*replica)->last_turn == 0) (*replica)->last_turn = ++turns_;
}

TransferTimes Router::transfer_times() const {
  const double per_token =
      typical_latency_.has_measured_transfer() ? typical_latency_.seconds_per_transferred_token() : 0;
  return {mean_transferred_ * per_token, mean_transferred_if_split_ * per_token};
}

bool Router::has_replica_for(const Request& request) const {
  return std::ranges::any_of(replicas_, [&](const Replica* replica) { return is_allowed(*replica, request); });
}

bool Router::should_move(const ActiveRequest& active, TimePoint now) const {
  const Replica& own = *active.choice.replica;
  if (!own.has_stalled_on(active.booking, now)) return false;
  return std::ranges::any_of(replicas_, [&](const Replica* other) {
    return other != &own && is_allowed(*other, *active.request) && lists(*other, active.request->model) &&
           !other->health.is_ejected();
  });
}

std::vector<const Replica*> Router::fallbacks_for(const ActiveRequest& active, size_t count, TimePoint now) {
  find_candidates(*active.request, DispatchMode::at_once, now);
  std::erase(candidates_, active.choice.replica);
  const auto end = candidates_.begin() + static_cast<std::ptrdiff_t>(std::min(count, candidates_.size()));
  std::ranges::partial_sort(candidates_, end, {}, &Replica::load);
  return {candidates_.begin(), end};
}

// Returns how many replicas the request is allowed, whether or not they are candidates.
size_t Router::find_candidates(const Request& request, DispatchMode mode, TimePoint now) {
  candidates_.clear();
  measure_tolerated_queue();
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
    const bool is_passed_over = mode == DispatchMode::when_ready && !uses_caches(options_.strategy) &&
                                replica->is_full(context_.tolerated_queue);
    if (!is_passed_over) candidates_.push_back(replica);
  }
  return allowed;
}

Choice Router::choose_for(ActiveRequest& active, DispatchMode mode, TimePoint now) {
  active.alternatives = find_candidates(*active.request, mode, now);
  const auto is_free = [&](Replica* replica) { return is_ready_for(*active.request, {replica}, now); };
  // One that waits for replicas that are all busy must not use up the pass of those that wait for others.
  const bool are_all_busy =
      mode == DispatchMode::when_ready && active.place && std::ranges::none_of(candidates_, is_free);
  if (candidates_.empty() || are_all_busy) return {};
  context_.now = now;
  return choose(options_.strategy, candidates_, *active.request, context_);
}

void Router::dispatch(ActiveRequest& active, const Choice& choice, TimePoint now) {
  book(active, choice, now);
  if (!active.request->streamed) {
    const double seconds =
        (active.booking.ahead + active.booking.uncached) * choice.replica->latency.seconds_per_prefill_token();
    count_start(active, now + from_seconds(seconds));
  }
  if (has_listeners()) link_->publish(active.as_dispatched());
  on_dispatch_(active);
}

void Router::book(ActiveRequest& active, const Choice& choice, TimePoint now) {
  const std::uint64_t dispatches = ++context_.dispatches;
  const std::uint64_t count = std::min(dispatches, prompts_in_mean);
  add_to_mean(context_.mean_prompt_tokens, active.request->tokens, count);
  add_to_mean(context_.mean_uncached_tokens, active.request->computed(choice.uncached_tokens), count);
  add_to_mean(context_.mean_saved_tokens, choice.saved_tokens, count);
  active.choice = choice;
  active.booking = choice.replica->book(*active.request, choice.uncached_tokens, ++turns_, active.is_peers, now);
  add_to_mean(mean_transferred_, active.booking.transferred, count);
  if (active.request->prefill == Prefill::here) {
    typical_latency_.decay_transfer();
  } else {
    add_to_mean(mean_transferred_if_split_, active.booking.transferred, std::min(++splits_, prompts_in_mean));
  }
  choice.replica->reused_tokens += choice.saved_tokens;
  Replica& other = *replicas_[dispatches % replicas_.size()];
  if (turns_ - other.last_turn > neglected_rounds * replicas_.size()) other.latency.decay();
  other.reused_tokens *= 0.95;
  if (dispatches % replicas_.size() == 0) centre_latency_models();
}

// A prompt so long that it would be late on an idle replica says nothing of how many there should be.
void Router::count_start(const ActiveRequest& active, TimePoint first_token) {
  const Duration own =
      from_seconds(active.booking.uncached * active.choice.replica->latency.seconds_per_prefill_token());
  const Duration took = first_token - active.arrived;
  ++stats_.started;
  if (active.request->prefill == Prefill::pending) return;
  if (took > options_.first_token_target && took - own > options_.first_token_target / 2) ++stats_.late;
}

// The gaps of a plain answer are not seen, so its whole time is shared among its tokens, less what its prompt took.
void Router::count_token_gaps(const ActiveRequest& active, double output_tokens, TimePoint now) {
  const Booking& booking = active.booking;
  const bool is_streamed = active.request->streamed;
  if (!options_.token_gap_target || !booking.first_byte_at || output_tokens < 2) return;
  if (!is_streamed && active.request->prefill == Prefill::pending) return;
  const LatencyModel& latency = active.choice.replica->latency;
  const Duration prompt = from_seconds(latency.seconds_for(booking.ahead + booking.uncached, 0, 0) +
                                       booking.awaited_transfers() * latency.seconds_per_transferred_token());
  const Duration generating = now - (is_streamed ? *booking.first_byte_at : booking.sent_at + prompt);
  const double gap = to_seconds(generating) / (output_tokens - 1);
  add_to_mean(mean_token_gap_, gap, mean_token_gap_ == 0 ? 1 : gaps_in_mean);
  // A target that an idle replica would miss says nothing of how many there should be.
  if (gap > std::max(to_seconds(*options_.token_gap_target), 1.5 * latency.seconds_per_step(0))) ++stats_.late;
}

void Router::centre_latency_models() {
  std::vector<LatencyModel*> models;
  for (Replica* replica : replicas_) models.push_back(&replica->latency);
  LatencyModel::normalise(models);
}

void Router::measure_tolerated_queue() {
  context_.tolerated_queue = 0;
  for (const Replica* replica : replicas_) {
    context_.tolerated_queue = std::max(context_.tolerated_queue, replica->unseen_queue());
  }
}

bool Router::has_room(const Replica& replica) const {
  return !replica.is_at_limit() && !replica.is_full(context_.tolerated_queue);
}

// A request whose prompt is read elsewhere need not wait for others' prompts.
bool Router::is_ready_for(const Request& request, const Choice& choice, TimePoint now) const {
  return request.prefill == Prefill::here ? is_ready(*choice.replica, choice.uncached_tokens, now)
                                          : has_room(*choice.replica);
}

bool Router::is_ready(const Replica& replica, double uncached_tokens, TimePoint now) const {
  if (!has_room(replica)) return false;
  const double queued_per_replica = static_cast<double>(queue_.size()) / static_cast<double>(replicas_.size());
  return !uses_caches(options_.strategy) || replica.can_begin(uncached_tokens, queued_per_replica, now);
}

}  // namespace davit::routing
