#include "gateway/upstream/pool.hpp"

#include <algorithm>

#include "gateway/upstream/adapters.hpp"
#include "gateway/upstream/slot.hpp"

namespace davit::gateway {
namespace {

using routing::ActiveRequest;

constexpr double retry_credit_per_request = 0.2;
// A pool counts as busy for this long after a request came.
constexpr Duration idle_delay = 5s;

bool may_serve(const PoolMember& member, const routing::Request& request) {
  return request.group == 0 || group_of(member.endpoint->key) == request.group;
}

bool has(const Strings& names, std::string_view name) { return std::ranges::find(names, name) != names.end(); }

// An engine that does not list the endpoint's name for the model is sent its own first base model's.
void resolve_model_name(Replica& replica) {
  const std::string& model = replica.endpoint->model;
  if (!replica.engine_model.empty()) replica.models.pop_back();
  replica.engine_model.clear();
  if (model.empty() || replica.models.empty() || has(replica.models, model)) return;
  replica.engine_model = replica.base_model;
  replica.models.push_back(model);
}

}  // namespace

Pool::Pool(std::uint64_t id, PeerOutbox& outbox, std::function<void()> on_held)
    : id_(id),
      outbox_(outbox),
      on_held_(std::move(on_held)),
      router_([](ActiveRequest& active) { static_cast<Slot&>(active).take_replica(); }, &link_) {}

void Pool::update(Options options, std::vector<PoolMember> members) {
  const std::scoped_lock lock(mutex_);
  options_ = options;
  options_.routing.share = outbox_.share;
  // Those that leave must live until peers' requests have been taken off them.
  members_.swap(members);
  std::vector<routing::Replica*> replicas;
  for (const PoolMember& member : members_) {
    for (const auto& replica : member.replicas) {
      replica->endpoint = member.endpoint;
      replica->group = group_of(member.endpoint->key);
      replica->limit = member.endpoint->limits.concurrency;
      resolve_model_name(*replica);
      replicas.push_back(replica.get());
    }
  }
  replica_count_ = replicas.size();
  note_members();
  peers_.update_router(options_.routing, std::move(replicas), Clock::now());
  note_engines();
  for (ActiveRequest* active : router_.queue().requests()) {
    if (active->is_peers) continue;
    if (const HttpResult<> available = check_availability(*active->request); !available) {
      reject(static_cast<Slot&>(*active), available.error());
    }
  }
}

void Pool::note_members() {
  count_running_time();
  running_ = {};
  double longest = 0;
  for (const PoolMember& member : members_) {
    running_ += member.running;
    if (!member.model_list) continue;
    for (const auto& [model, details] : member.model_list->details) {
      longest = std::max(longest, static_cast<double>(integer_at(details, "max_model_len")));
    }
  }
  context_tokens_ = longest;
  if (replica_count_ == 0) return;
  may_have_price_ = std::ranges::any_of(members_, [](const PoolMember& member) {
    return std::ranges::any_of(member.replicas, [](const auto& replica) { return replica->hardware.price > 0; });
  });
}

void Pool::observe(Replica& replica, std::optional<routing::LoadReport> report) {
  const std::scoped_lock lock(mutex_);
  router_.observe(replica, std::move(report), Clock::now());
}

bool Pool::check_progress(Replica& replica, bool is_probed) {
  const std::scoped_lock lock(mutex_);
  replica.is_probed = is_probed && replica.stall.is_stalled();
  router_.check_progress(replica, replica.has_output.exchange(false), Clock::now());
  return replica.stall.is_stalled();
}

void Pool::set_models(Replica& replica, const ModelList& model_list) {
  const std::scoped_lock lock(mutex_);
  replica.models = model_list.models;
  replica.adapters = model_list.adapters;
  replica.base_model = model_list.base_model();
  replica.engine = model_list.engine;
  replica.engine_model.clear();
  if (replica.endpoint) resolve_model_name(replica);
  note_engines();
}

void Pool::under_lock(const std::function<void()>& change) const {
  const std::scoped_lock lock(mutex_);
  change();
}

size_t Pool::apply(std::uint64_t peer, std::span<routing::Update> updates) {
  const std::scoped_lock lock(mutex_);
  const TimePoint now = Clock::now();
  // Those that are only stated again have had their places for long.
  std::vector<std::uint64_t> arrivals_groups;
  for (const routing::Update& update : updates) {
    const auto* queued = std::get_if<routing::Queued>(&update.change);
    if (queued != nullptr && now - update.at < peer_news_allowance) arrivals_groups.push_back(queued->group);
  }
  peers_.apply(peer, updates, now);
  for (const std::uint64_t group : arrivals_groups) {
    if (router_.waiting() > 0) limit_queue({.group = group}, now);
  }
  return peers_.bytes_of(peer);
}

void Pool::forget(std::uint64_t peer) {
  const std::scoped_lock lock(mutex_);
  peers_.forget(peer, Clock::now());
}

void Pool::advance() {
  const std::scoped_lock lock(mutex_);
  router_.advance(Clock::now());
}

void Pool::republish() {
  const std::scoped_lock lock(mutex_);
  router_.republish();
}

routing::LearnedPool Pool::learned() const {
  const std::scoped_lock lock(mutex_);
  return router_.learned();
}

std::optional<routing::LearnedReplica> Pool::learned(const Replica& replica) const {
  const std::scoped_lock lock(mutex_);
  return replica.learned();
}

void Pool::update_share() {
  const std::scoped_lock lock(mutex_);
  const routing::Share share = outbox_.share;
  if (std::exchange(options_.routing.share, share) == share) return;
  peers_.update_router(options_.routing, router_.replicas(), Clock::now());
}

bool Pool::spend_retry() {
  const std::scoped_lock lock(mutex_);
  if (retry_credit_ < 1) return false;
  retry_credit_ -= 1;
  return true;
}

bool Pool::has_replica_for(const routing::Request& request) const {
  const std::scoped_lock lock(mutex_);
  return router_.has_replica_for(request);
}

void Pool::wake(std::uint64_t group) {
  const std::scoped_lock lock(mutex_);
  if (!check_availability({.group = group})) return;
  last_entry_ = missed_at_[group] = Clock::now();
  if (on_held_) on_held_();
}

// For a while, the autoscaler is told of such a request as of one that waits.
bool Pool::has_missed(std::uint64_t group) const {
  const auto missed = missed_at_.find(group);
  return missed != missed_at_.end() && Clock::now() - missed->second < idle_delay &&
         !router_.has_replica_for({.group = group});
}

void Pool::count_running_time() {
  const TimePoint now = Clock::now();
  running_time_ += running_.used_for(to_seconds(now - std::exchange(counted_at_, now)));
}

std::pair<Hardware, usage::Counts> Pool::take_running_time() {
  const std::scoped_lock lock(mutex_);
  count_running_time();
  return {running_, std::exchange(running_time_, {})};
}

double Pool::cost_of(double prompt_tokens, double output_tokens) const {
  if (!may_have_price_) return 0;
  const std::scoped_lock lock(mutex_);
  double most = replica_count_ == 0 ? INFINITY : 0;
  for (const routing::Replica* replica : router_.replicas()) {
    const double seconds = replica->latency.seconds_for(prompt_tokens, output_tokens, prompt_tokens);
    most = std::max(most, static_cast<const Replica*>(replica)->hardware.used_for(seconds).cost);
  }
  return most;
}

void Pool::note_engines() {
  takes_cache_salt_ = std::ranges::any_of(router_.replicas(), [](const routing::Replica* replica) {
    return gateway::takes_cache_salt(static_cast<const Replica*>(replica)->engine);
  });
}

std::optional<Pool::Tokenizer> Pool::tokenizer_for(const routing::Request& request) {
  const std::scoped_lock lock(mutex_);
  const TimePoint now = Clock::now();
  std::vector<Replica*> able;
  for (const PoolMember& member : members_) {
    for (const auto& replica : member.replicas) {
      if (has(replica->adapters, request.model)) return std::nullopt;
      const bool is_fit =
          replica->block_size > 0 && !replica->health.is_ejected() && now >= replica->tokenizer_retry_at.load();
      if (is_fit && (replica->models.empty() || has(replica->models, request.model))) able.push_back(replica.get());
    }
  }
  if (able.empty()) return std::nullopt;
  Replica& chosen = *able[tokenizer_turn_++ % able.size()];
  const std::string_view name = chosen.name_for(request.model);
  return Tokenizer{chosen.shared_from_this(), chosen.block_size, std::string(name)};
}

std::optional<Duration> Pool::reading_interval() const {
  const std::scoped_lock lock(mutex_);
  if (is_idle()) return std::nullopt;
  return routing::reading_interval(replica_count_);
}

bool Pool::is_asleep() const {
  const std::scoped_lock lock(mutex_);
  return replica_count_ == 0 && is_idle();
}

bool Pool::is_idle() const {
  return activity_.requests() == 0 && peers_.empty() && Clock::now() - last_entry_ > idle_delay;
}

void Pool::enter(Slot& slot) {
  const routing::Request& request = *slot.request;
  slot.queued_since_ = last_entry_ = Clock::now();
  activity_.begin_request(last_entry_);
  if (request.is_first_entry()) retry_credit_ = std::min(max_retry_credit, retry_credit_ + retry_credit_per_request);
  router_.enter(slot, last_entry_);
  if (!slot.place) return;
  if (const HttpResult<> available = check_availability(request); !available) return reject(slot, available.error());
  if (on_held_ && !router_.has_replica_for(request)) on_held_();
  limit_queue(request, last_entry_);
  limit_held(request, last_entry_);
  slot.was_queued_ = slot.place.has_value();
}

// Those that wait for the same replicas. Requests held for an endpoint that is starting fill no other's queue.
std::vector<ActiveRequest*> Pool::competitors_of(const routing::Request& request) const {
  std::vector<ActiveRequest*> competitors = router_.queue().requests();
  if (members_.size() == 1) return competitors;
  const bool has_replica = router_.has_replica_for(request);
  std::erase_if(competitors, [&](const ActiveRequest* other) {
    if (request.group != 0 && other->request->group != 0) return request.group != other->request->group;
    return router_.has_replica_for(*other->request) != has_replica;
  });
  return competitors;
}

// How many more wait with it, in all gateways, than the endpoints' limits allow.
size_t Pool::overflow_of(const routing::Request& request) const {
  const std::optional<size_t> room = router_.has_replica_for(request) ? queue_capacity(request) : std::nullopt;
  if (!room || router_.queue().size() <= *room) return 0;
  return std::max(competitors_of(request).size(), *room) - *room;
}

// When an arrival, here or in a peer, makes one too many, the last in order is shed. Every gateway finds the same one,
// and its own gateway sheds it.
void Pool::limit_queue(const routing::Request& arrival, TimePoint now) {
  const size_t overflow = overflow_of(arrival);
  if (overflow == 0) return;
  std::vector<ActiveRequest*> staying = competitors_of(arrival);
  const size_t leaving = std::erase_if(staying, [&](const ActiveRequest* active) {
    return active->sheds_at && (!active->is_peers || now < *active->sheds_at);
  });
  if (leaving >= overflow) return;
  ActiveRequest& last = router_.queue().first_to_shed(staying);
  last.sheds_at = now + peer_news_allowance;
  if (last.is_peers) return;
  Slot& slot = static_cast<Slot&>(last);
  if (peers_.empty()) return shed_if_overflowing(slot);
  if (slot.wake_) slot.wake_();
}

void Pool::shed_if_overflowing(Slot& slot) {
  slot.sheds_at.reset();
  if (overflow_of(*slot.request) == 0) return;
  reject(slot,
         {overflow_status(*slot.request), "queue_full",
          "every replica is at worker.requestLimits.maxConcurrentRequests, and the queue is full (maxQueueSize)", 1});
}

// Where the endpoints' limits set no bound, this gateway's memory does.
void Pool::limit_held(const routing::Request& request, TimePoint now) {
  const bool held = !router_.has_replica_for(request);
  if (router_.waiting() <= options_.max_held || (!held && queue_capacity(request))) return;
  std::vector<ActiveRequest*> own = competitors_of(request);
  std::erase_if(own, [](const ActiveRequest* other) { return other->is_peers; });
  if (own.size() <= options_.max_held) return;

  Slot& last = static_cast<Slot&>(router_.queue().first_to_shed(own));
  if (held) {
    return reject(last,
                  still_starting(request, fmt::format("the model is starting, and {} already wait for it (--max-held)",
                                                      counted(static_cast<long long>(options_.max_held), "request"))));
  }
  // No limit was asked for, so only what is marked as sheddable is refused. The rest goes on to queue in the engines.
  if (last.request->priority >= 0 && router_.dispatch_now(*own.front(), now)) return;
  reject(last,
         {overflow_status(request), "shed", "the model is saturated, and this request has the lowest priority", 1});
}

// Of several endpoints, the first to be ready will take the request. One whose start has begun comes before the rest.
LocalReply Pool::still_starting(const routing::Request& request, std::string cause) const {
  const WallTime now = WallClock::now();
  const auto rank = [&](const StartForecast& start) {
    return std::pair(!start.began, start.time_left(now).value_or(Duration::max()));
  };
  StartForecast soonest;
  for (const PoolMember& member : members_) {
    if (may_serve(member, request) && member.replicas.empty() && member.outage.empty() &&
        rank(member.start) < rank(soonest)) {
      soonest = member.start;
    }
  }
  return soonest.refusal(std::move(cause), now);
}

void Pool::reject(Slot& slot, LocalReply reply) {
  router_.give_up(slot, Clock::now());
  slot.result_ = std::unexpected(std::move(reply));
  if (slot.wake_) slot.wake_();
}

// How many may wait under the endpoints' limits; empty if one of them has none.
std::optional<size_t> Pool::queue_capacity(const routing::Request& request) const {
  size_t room = 0;
  for (const PoolMember& member : members_) {
    if (!may_serve(member, request)) continue;
    for (const auto& replica : member.replicas) {
      if (replica->limit == 0) return std::nullopt;
      room += replica->share.of(member.endpoint->limits.queue);
      // What an engine is too busy to take yet still counts as within its limit.
      if (!replica->is_at_limit() && !replica->health.is_ejected()) {
        room += replica->share.of(replica->limit) - replica->load();
      }
    }
  }
  return room;
}

int Pool::overflow_status(const routing::Request& request) const {
  const auto oldest =
      std::ranges::find_if(members_, [&](const PoolMember& member) { return may_serve(member, request); });
  return oldest == members_.end() ? 429 : oldest->endpoint->limits.overflow_status;
}

HttpResult<> Pool::check_availability(const routing::Request& request) const {
  if (!request.subset.empty() && !router_.has_replica_for(request)) {
    return refuse(503, "model_unavailable", "the replica that this request needs has left");
  }
  if (!router_.has_replica_for(request)) TRY(check_adapter(members_, request));
  const PoolMember* out = nullptr;
  for (const PoolMember& member : members_) {
    if (!may_serve(member, request)) continue;
    if (!member.replicas.empty() || member.outage.empty()) return {};
    out = &member;
  }
  return refuse(503, "model_unavailable", "{}", out == nullptr ? "the model's endpoint was removed" : out->outage);
}

}  // namespace davit::gateway
