#include "routing/replica.hpp"

#include <algorithm>
#include <cmath>

namespace davit::routing {
namespace {

// An engine's step is taken to hold the greater of these much prefill.
constexpr double step_tokens = 4096;
constexpr double step_seconds = 0.25;
// A shorter prefix says too little about the cache, and its own length too little about tokens.
constexpr double significant_tokens = 256;
constexpr double least_capacity = 4096;
constexpr double greatest_capacity = 1e8;
// A request waits for half of the step in progress, and then takes one.
constexpr double steps_to_first_token = 1.5;
// A replica may give no sign of work for this long, and for this many times what its work should take.
constexpr Duration least_silence = 2s;
constexpr double silence_margin = 3;
// A replica that has just been found stalled has this long to answer a probe before its requests leave it.
constexpr Duration stall_grace = 1500ms;
// An engine that counts its progress shows it after at most this much prefill.
constexpr double longest_step_tokens = 8192;
// Until prefill has been measured, it is feared to be only this many times as fast as decoding.
constexpr double least_tokens_per_step = 4;
// For each token. It is not learned, since a wait for room would be learned with it.
constexpr double slow_transfer_seconds = 4 * first_guess_of_transfer;
// Any engine is taken to run this many requests at once.
constexpr double presumed_load = 4;

double tokens_in(size_t blocks, const Request& request) {
  return blocks == 0
             ? 0
             : request.tokens * static_cast<double>(bytes_in(blocks)) / static_cast<double>(request.prompt.bytes());
}

}  // namespace

Booking Replica::book(const Request& request, double lacking, std::uint64_t turn, bool is_peers, TimePoint now) {
  const double uncached = request.computed(lacking);
  sent_tokens_ += uncached;
  Booking booking{.turn = turn,
                  .sent_at = now,
                  .uncached = uncached,
                  .transferred = lacking - uncached,
                  .ahead = prefill_left(now),
                  .transfers_ahead = transfers_left(now),
                  .sent_tokens = sent_tokens_,
                  .is_peers = is_peers,
                  .metered = meter_.begin(uncached * latency.seconds_per_prefill_token(), now)};
  const std::vector<std::uint64_t>& blocks = request.prompt.blocks();
  prefixes.prefetch(blocks);
  if (const size_t indexed = capacity_is_reported_ ? 0 : prefixes.match_within(blocks, INFINITY); indexed > 0) {
    const size_t likely_cached = prefixes.match(blocks, indexed);
    booking.indexed = tokens_in(indexed, request);
    booking.indexed_age = prefixes.age_of(blocks[indexed - 1]);
    booking.likely_cached = tokens_in(likely_cached, request);
    booking.likely_cached_age = likely_cached == 0 ? 0 : prefixes.age_of(blocks[likely_cached - 1]);
  }
  prefixes.insert(blocks);

  if (request.prefill != Prefill::here) {
    begin_transfer(request, booking, now);
  } else if (request.streamed) {
    backlog.add_watched(turn, uncached, now);
  } else {
    backlog.add_unwatched(uncached, latency.seconds_per_prefill_token(), now);
    unwatched_tokens_ += uncached;
  }
  ++(is_peers ? peers_in_flight : in_flight);
  peak_in_flight_ = std::max(peak_in_flight_, in_flight + peers_in_flight);
  context_tokens += request.tokens;
  uncounted_tokens_ += uncached;
  ++unanswered_;
  ++queue_growth_;
  last_turn = turn;
  reserved_since.reset();
  if (is_peers) return booking;
  health.note_dispatch(now);
  if (request.prefill == Prefill::pending) return booking;
  ++own_unanswered_;
  own_unanswered_streams_ += request.streamed ? 1 : 0;
  return booking;
}

void Replica::begin_transfer(const Request& request, const Booking& booking, TimePoint now) {
  ++transfers_;
  if (request.prefill == Prefill::pending) return;
  std::erase_if(transfers_due_, [&](TimePoint due) { return due < now; });
  transfers_due_.push_back(now + from_seconds(booking.awaited_transfers() * slow_transfer_seconds));
  if (request.streamed) return transfer_backlog_.add_watched(booking.turn, booking.transferred, now);
  transfer_backlog_.add_unwatched(booking.transferred, latency.seconds_per_transferred_token(), now);
}

void Replica::end_transfer(const Request& request, const Booking& booking, bool finished, TimePoint now) {
  --transfers_;
  if (request.prefill == Prefill::pending) return;
  if (request.streamed) return transfer_backlog_.remove_watched(booking.turn, finished, now);
  transfer_backlog_.limit_unwatched(transfers_ > 0 ? context_tokens : 0, latency.seconds_per_transferred_token(), now);
}

void Replica::end_prefill(const Request& request, const Booking& booking, bool finished, TimePoint now) {
  --unanswered_;
  if (!booking.is_peers && request.prefill != Prefill::pending) {
    --own_unanswered_;
    own_unanswered_streams_ -= request.streamed ? 1 : 0;
  }
  if (request.prefill != Prefill::here) return end_transfer(request, booking, finished, now);
  if (request.streamed) return backlog.remove_watched(booking.turn, finished, now);
  unwatched_tokens_ = unanswered_ == 0 ? 0 : std::max(0.0, unwatched_tokens_ - booking.uncached);
  // The backlog also holds what others have sent, whose answers are never seen.
  if (foreign_requests == 0) backlog.limit_unwatched(unwatched_tokens_, latency.seconds_per_prefill_token(), now);
}

void Replica::note_first_byte(const Request& request, Booking& booking, bool is_answer, TimePoint now) {
  booking.first_byte_at = now;
  end_prefill(request, booking, is_answer, now);
  if (booking.is_peers && is_answer) note_progress();
  if (!request.streamed || !is_answer) return;
  const Work work{booking.ahead + booking.uncached, steps_to_first_token, context_tokens};
  if (request.prefill == Prefill::here) latency.observe(work, now - booking.sent_at);
  if (request.prefill == Prefill::done && !queue_persists_) {
    latency.observe_transfer(booking.awaited_transfers(), work, now - booking.sent_at);
  }
}

double Replica::release(const Request& request, const Booking& booking, const std::optional<Usage>& usage,
                        TimePoint now) {
  if (!booking.first_byte_at) end_prefill(request, booking, false, now);
  if (usage && booking.first_byte_at) learn_from_answer(request, booking, usage->output_tokens, now);
  if (usage && usage->prompt_tokens > 0 && request.tokens >= significant_tokens) {
    const double scale = std::clamp(*usage->prompt_tokens / request.tokens, 0.1, 10.0);
    token_scale_ += (scale - token_scale_) / 8;
    // The usage of a split request has the cache hits of its prefill replica.
    if (usage->cached_tokens && request.prefill == Prefill::here) {
      learn_capacity(booking, *usage->cached_tokens / scale);
    }
  }
  if (usage && !report) proven_load_ = std::max<double>(proven_load_, load());
  --queue_growth_;
  --(booking.is_peers ? peers_in_flight : in_flight);
  context_tokens = load() == 0 ? 0 : context_tokens - request.tokens;

  std::optional<double> prefill;
  if (usage && usage->prompt_tokens && usage->cached_tokens && request.prefill == Prefill::here) {
    const double computed = std::max(0.0, *usage->prompt_tokens - *usage->cached_tokens);
    prefill = computed / token_scale_ * latency.seconds_per_prefill_token();
  }
  return meter_.end(booking.metered, prefill, now);
}

void Replica::learn_from_answer(const Request& request, const Booking& booking, double output_tokens, TimePoint now) {
  // Prompts that arrived meanwhile stalled it.
  Work work{std::max(0.0, sent_tokens_ - booking.sent_tokens - prefill_left(now)), output_tokens, context_tokens};
  if (request.streamed) {
    if (output_tokens > 4) latency.observe(work, now - *booking.first_byte_at);
    return;
  }
  if (request.prefill == Prefill::pending) return;
  work.prefill_tokens += booking.ahead + booking.uncached;
  const Duration took = now - booking.sent_at;
  const Duration transfer = from_seconds(booking.awaited_transfers() * latency.seconds_per_transferred_token());
  if (request.prefill == Prefill::done && !queue_persists_) {
    latency.observe_transfer(booking.awaited_transfers(), work, took);
  }
  if (transfer <= took / 4) latency.observe(work, took - transfer);
}

// A miss shows that the cache is smaller than the prefix was old, and a hit that it is larger.
void Replica::learn_capacity(const Booking& booking, double cached) {
  double shown = prefixes.capacity();
  if (booking.likely_cached >= significant_tokens && cached < booking.likely_cached / 2) {
    // A prefix may also be missed because it was still being computed, so one miss moves the estimate only so far.
    shown = std::max(booking.likely_cached_age, shown / 2);
  } else if (booking.indexed - booking.likely_cached >= significant_tokens &&
             cached > (booking.likely_cached + booking.indexed) / 2) {
    shown = booking.indexed_age * 1.25;
  }
  prefixes.set_capacity(std::clamp(std::sqrt(shown * prefixes.capacity()), least_capacity, greatest_capacity));
}

// vLLM counts a request whose KV cache is on its way as waiting, though there may be room for it.
void Replica::discount_transfers(LoadReport& reading, TimePoint now) {
  std::erase_if(transfers_due_, [&](TimePoint due) { return due < now; });
  // In an engine that plainly has room, a transfer that is overdue is only slow.
  const bool has_room = reading.running < most_running_ && reading.cache_usage < roomy_cache_usage;
  const size_t under_way =
      std::max(std::min<size_t>(transfers_, transfers_due_.size()), has_room ? transfer_backlog_.watched_count() : 0);
  reading.waiting = std::max(0.0, reading.waiting - static_cast<double>(under_way));
}

void Replica::observe(std::optional<LoadReport> reading, TimePoint now) {
  if (!reading) {
    // What was last seen fades, and never drops to nothing at once.
    foreign_requests *= 0.9;
    report.reset();
    return;
  }
  const std::tuple signs(reading->progress, reading->running, reading->cache_usage);
  if (signs_of_work_.value_or(signs) != signs) note_progress();
  signs_of_work_ = signs;
  counts_progress_ = reading->progress.has_value();
  foreign_requests = std::max(0.0, reading->running + reading->waiting - peak_in_flight_);
  discount_transfers(*reading, now);
  if (reading->cache_tokens) prefixes.set_capacity(*reading->cache_tokens / token_scale_);
  capacity_is_reported_ = reading->cache_tokens.has_value();

  if (report && report->computed_tokens && reading->computed_tokens) {
    const double computed = (*reading->computed_tokens - *report->computed_tokens) / token_scale_;
    // A counter that falls belongs to an engine that has started again.
    if (computed < 0) prefixes.clear();
    const double own = std::clamp(computed, 0.0, uncounted_tokens_);
    uncounted_tokens_ -= own;
    if (computed > own) {
      prefixes.age_by(computed - own);
      sent_tokens_ += computed - own;
      const TimePoint midway = read_at_ + (now - read_at_) / 2;
      if (foreign_requests > 0) backlog.add_unwatched(computed - own, latency.seconds_per_prefill_token(), midway);
    }
  }
  // What the engine has begun on is counted by now, or else was found in its cache.
  if (reading->waiting == 0 && peak_in_flight_ <= reading->running) uncounted_tokens_ = 0;

  queue_persists_ = reading->waiting > 0 && report && report->waiting > 0;
  // An engine that is reading prompts also keeps a queue, but one whose batch is full runs no more than before.
  const bool is_reading = report && reading->computed_tokens > report->computed_tokens.value_or(0) + step_tokens / 8;
  if (queue_persists_ && !is_reading && reading->running == report->running && reading->running >= most_running_ &&
      reading->running > 0) {
    max_running = reading->running;
  }
  most_running_ = std::max(most_running_, reading->running);
  proven_load_ = std::max(proven_load_, most_running_);
  if (max_running < most_running_) max_running.reset();
  queue_growth_ = 0;
  read_at_ = now;
  peak_in_flight_ = load();
  report = std::move(reading);
}

std::optional<LearnedReplica> Replica::learned() const {
  if (last_turn == 0) return std::nullopt;
  return LearnedReplica{id,           latency.slowness(), prefixes.capacity(), token_scale_,
                        proven_load_, reused_tokens,      prefixes.contents()};
}

void Replica::adopt(const LearnedReplica& learned) {
  prefixes.merge(learned.blocks);
  proven_load_ = std::max(proven_load_, learned.proven_load);
  if (latency.slowness() || !learned.slowness) return;
  latency.adopt(*learned.slowness);
  prefixes.set_capacity(std::clamp(learned.cache_tokens, least_capacity, greatest_capacity));
  token_scale_ = learned.token_scale;
  reused_tokens = learned.reused_tokens;
}

void Replica::check_progress(bool has_output, TimePoint now) {
  has_answered = has_answered || has_output;
  if (has_output) note_progress();
  stall.note_silence(is_progress_due(), longest_silence(), now);
  if (stall.is_stalled()) health.observe(HealthSignal::unresponsive, now);
}

// Of a server of unknown kind, silence may only mean that it is slow to begin.
bool Replica::has_stalled_on(const Booking& booking, TimePoint now) const {
  return has_reported() && stall.overdue() >= stall_grace && now - booking.sent_at >= stall.allowance();
}

void Replica::note_progress() {
  if (stall.is_stalled()) health.readmit();
  stall.note_progress();
  is_probed = false;
}

// A plain answer is silent for as long as it takes, so only the engine can show that it is at work on one.
bool Replica::is_progress_due() const {
  const bool claims_idle = report && report->running + report->waiting == 0;
  return is_probed || own_unanswered_streams_ > 0 || (own_unanswered_ > 0 && (counts_progress_ || claims_idle));
}

// None of the prompts may prove to be cached.
Duration Replica::longest_silence() const {
  const double step = latency.seconds_per_step(context_tokens);
  const double per_token =
      std::max(latency.seconds_per_prefill_token(), latency.has_measured_prefill() ? 0 : step / least_tokens_per_step);
  const double tokens = counts_progress_ ? std::min(context_tokens, longest_step_tokens) : context_tokens;
  const double transfer = transfers_ > 0 ? context_tokens * latency.seconds_per_transferred_token() : 0;
  return least_silence + from_seconds(silence_margin * (tokens * per_token + transfer + step));
}

double Replica::unseen_queue() const { return report && !queue_persists_ ? std::max(0.0, load() - proven_load_) : 0; }

double Replica::overload() const {
  return std::max(0.0, ((load() + promised_requests) / std::max(proven_load_, presumed_load)) - 1);
}

// A short queue in the engine lets it refill its batch without waiting for the gateway. Some of that queue must be the
// gateways', or other callers could shut them out.
bool Replica::is_full(double tolerated) const {
  if (!report || !queue_persists_) return false;
  const double spare = static_cast<double>(report->ranks) + std::floor(report->running / 4);
  return report->waiting + queue_growth_ + reserved_requests >= std::max(spare, tolerated) &&
         unanswered_ + reserved_requests >= spare;
}

// Without metrics, the address may hide any number of engines, and holding requests back could leave them idle.
bool Replica::can_begin(double tokens, double queued_per_replica, TimePoint now) const {
  if (!report || backlog.watched_count() + (reserved_tokens > 0 ? reserved_requests : 0) < report->ranks) return true;
  const double cost = latency.seconds_per_prefill_token();
  const double step = std::max(step_tokens, step_seconds / cost);
  const double left = backlog.watched_left(cost, now) + reserved_tokens;
  // A prompt that is sent just as the last one ends delays no other, and has the latest choice of replica. Short ones
  // share a step, and the more that wait, the more that full steps matter.
  return left <= step / 16 || left + tokens <= step * std::min(0.5 + queued_per_replica / 4, 2.0);
}

}  // namespace davit::routing
