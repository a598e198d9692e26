#include "gateway/pool.hpp"

#include <algorithm>

namespace davit::gateway {
namespace {

constexpr double retry_credit_per_request = 0.2;

bool may_serve(const Member& member, const Claim& claim) {
  return claim.only == nullptr || member.endpoint->key == *claim.only;
}

// Lower is better. Only the best rank that the pool has is used, so a request waits for a busy healthy replica in
// preference to taking a sick one, and yet a pool that is all sick is still tried.
int rank_of(const Replica& replica, const Claim& claim, TimePoint now) {
  if (&replica == claim.avoid) return 2;
  return replica.health.may_take_request(now) ? 0 : 1;
}

}  // namespace

void Pool::update(Rules rules, std::vector<Member> members) {
  const std::scoped_lock lock(mutex_);
  rules_ = rules;
  strategy_ = rules.strategy;
  members_ = std::move(members);
  dispatch_waiting();
  std::erase_if(queue_, [this](const auto& entry) {
    Slot& slot = *entry.second;
    slot.verdict_ = check_prospects(slot.claim_);
    if (slot.verdict_) return false;
    slot.place_.reset();
    if (slot.wake_) slot.wake_();
    return true;
  });
}

bool Pool::spend_retry() {
  const std::scoped_lock lock(mutex_);
  if (retry_credit_ < 1) return false;
  retry_credit_ -= 1;
  return true;
}

std::vector<Pool::Gauges> Pool::gauges() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Gauges> all;
  for (const Member& member : members_) {
    Gauges& gauges = all.emplace_back(member.endpoint, member.replicas.size());
    for (const auto& replica : member.replicas) {
      gauges.sick += replica->health.is_sick() ? 1 : 0;
      gauges.in_flight += replica->load.in_flight;
    }
  }
  return all;
}

size_t Pool::waiting() const {
  const std::scoped_lock lock(mutex_);
  return queue_.size();
}

void Pool::enter(Slot& slot) {
  if (slot.claim_.avoid == nullptr) {
    retry_credit_ = std::min(max_retry_credit, retry_credit_ + retry_credit_per_request);
  }
  // A replica's rest ends with no event to mark it, and those who were waiting come first.
  dispatch_waiting();
  if (dispatch(slot)) return;
  slot.verdict_ = check_prospects(slot.claim_);
  if (slot.verdict_) slot.verdict_ = check_room(slot.claim_);
  if (!slot.verdict_) return;
  slot.was_queued_ = true;
  slot.place_ = {-slot.claim_.priority, ++turns_};
  queue_.emplace(*slot.place_, &slot);
}

bool Pool::dispatch(Slot& slot) {
  const Claim& claim = slot.claim_;
  const TimePoint now = Clock::now();
  size_t replicas = 0;
  int best_rank = std::numeric_limits<int>::max();
  loads_.clear();
  candidates_.clear();
  for (const Member& member : members_) {
    if (!may_serve(member, claim)) continue;
    replicas += member.replicas.size();
    const std::uint32_t limit = share_of(member.endpoint->limits.concurrency);
    for (const auto& replica : member.replicas) {
      const int rank = rank_of(*replica, claim, now);
      if (rank < best_rank) {
        best_rank = rank;
        loads_.clear();
        candidates_.clear();
      }
      if (rank > best_rank || (limit > 0 && replica->load.in_flight >= limit)) continue;
      loads_.push_back(&replica->load);
      candidates_.emplace_back(&member, &replica);
    }
  }
  if (loads_.empty()) return false;

  slot.choice_ = routing::choose(rules_.strategy, loads_, *claim.prompt);
  slot.endpoint_ = candidates_[slot.choice_.index].first->endpoint;
  slot.replica_ = *candidates_[slot.choice_.index].second;
  slot.had_alternatives_ = replicas > 1;
  slot.booked_tokens_ = slot.choice_.uncached_tokens;
  routing::Load& load = slot.replica_->load;
  ++load.in_flight;
  load.prefill_tokens += slot.booked_tokens_;
  load.last_turn = ++turns_;
  if (rules_.strategy == routing::Strategy::prefix_aware) load.prefixes.insert(claim.prompt->blocks());
  slot.replica_->health.note_dispatch(now);
  return true;
}

void Pool::dispatch_waiting() {
  for (auto entry = queue_.begin(); entry != queue_.end();) {
    Slot& slot = *entry->second;
    if (dispatch(slot)) {
      slot.place_.reset();
      if (slot.wake_) slot.wake_();
      entry = queue_.erase(entry);
    } else if (slot.claim_.avoid == nullptr && (slot.claim_.only == nullptr || members_.size() == 1)) {
      return;  // It would have taken any replica, so none is free.
    } else {
      ++entry;
    }
  }
}

bool Pool::has_replica_for(const Claim& claim) const {
  return std::ranges::any_of(
      members_, [&](const Member& member) { return may_serve(member, claim) && !member.replicas.empty(); });
}

int Pool::overflow_status(const Claim& claim) const {
  const auto oldest = std::ranges::find_if(members_, [&](const Member& member) { return may_serve(member, claim); });
  return oldest == members_.end() ? 429 : oldest->endpoint->limits.overflow_status;
}

Verdict<> Pool::check_prospects(const Claim& claim) const {
  const Member* out = nullptr;
  for (const Member& member : members_) {
    if (!may_serve(member, claim)) continue;
    if (!member.replicas.empty() || member.outage.empty()) return {};
    out = &member;
  }
  if (out == nullptr) return refuse(503, "model_unavailable", "the model's endpoint was removed");
  const Key& key = out->endpoint->key;
  return refuse(503, "model_unavailable",
                "the endpoint {} has no replica, because {}; see `davit describe iec {} -n {}`", key.name, out->outage,
                key.name, key.space);
}

// The waiting requests that want the same replicas. Those held for an endpoint that is starting fill no other's queue.
size_t Pool::count_rivals(const Claim& claim) const {
  if (members_.size() == 1) return queue_.size();
  return std::ranges::count_if(queue_, [&](const auto& entry) {
    const Claim& other = entry.second->claim_;
    if (claim.only != nullptr && other.only != nullptr) return *claim.only == *other.only;
    return has_replica_for(other) == has_replica_for(claim);
  });
}

Verdict<> Pool::check_room(const Claim& claim) const {
  const size_t waiting = count_rivals(claim);
  if (!has_replica_for(claim)) {
    if (waiting < rules_.max_held) return {};
    return refuse(503, "model_starting", "the model is starting, and {} already wait for it (--max-held)",
                  counted(static_cast<long long>(waiting), "request"));
  }
  size_t room = 0;
  for (const Member& member : members_) {
    if (may_serve(member, claim)) room += member.replicas.size() * share_of(member.endpoint->limits.queue);
  }
  if (waiting < room) return {};
  Refusal refusal{overflow_status(claim), "queue_full",
                  fmt::format("every replica is at worker.requestLimits.maxConcurrentRequests, and the queue of {} is "
                              "full (maxQueueSize)",
                              room),
                  1};
  return std::unexpected(std::move(refusal));
}

Slot::Slot(Pool& pool, const Claim& claim) : pool_(pool), claim_(claim) {
  const std::scoped_lock lock(pool_.mutex_);
  pool_.enter(*this);
}

Slot::~Slot() {
  const std::scoped_lock lock(pool_.mutex_);
  if (place_) pool_.queue_.erase(*place_);
  if (!replica_) return;
  --replica_->load.in_flight;
  replica_->load.prefill_tokens -= booked_tokens_;
  if (symptom_ != routing::Symptom::unknown) replica_->health.observe(symptom_, Clock::now());
  pool_.dispatch_waiting();
}

bool Slot::must_wait(const std::function<void()>& wake) {
  const std::scoped_lock lock(pool_.mutex_);
  if (!wake_) wake_ = wake;
  return place_.has_value();
}

bool Slot::is_held() const {
  const std::scoped_lock lock(pool_.mutex_);
  return !pool_.has_replica_for(claim_);
}

void Slot::give_up(std::string_view timeout_flag, Duration waited) {
  const std::scoped_lock lock(pool_.mutex_);
  if (!place_) return;
  pool_.queue_.erase(*std::exchange(place_, std::nullopt));
  const bool held = !pool_.has_replica_for(claim_);
  Refusal refusal{
      held ? 503 : pool_.overflow_status(claim_), held ? "model_starting" : "queue_timeout",
      fmt::format("no replica was {} within {} ({})", held ? "ready" : "free", format_duration(waited), timeout_flag),
      1};
  verdict_ = std::unexpected(std::move(refusal));
}

void Slot::note_first_byte(routing::Symptom symptom) {
  const std::scoped_lock lock(pool_.mutex_);
  replica_->load.prefill_tokens -= std::exchange(booked_tokens_, 0);
  replica_->health.observe(symptom, symptom == routing::Symptom::none ? TimePoint() : Clock::now());
}

}  // namespace davit::gateway
