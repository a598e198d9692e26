// The replicas that serve one model, and the requests that wait for them. All threads share it, and load is booked at
// the moment of dispatch, so no two requests act on the same picture.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "gateway/refusal.hpp"
#include "gateway/replica.hpp"

namespace davit::gateway {

struct Member {
  Endpoint endpoint;
  std::vector<std::shared_ptr<Replica>> replicas;
  // Why no replica is coming; empty if one may be.
  std::string outage;
};

// What a request asks of a pool. It must outlive the slot that it is given to.
struct Claim {
  const routing::Fingerprint* prompt = nullptr;
  // Null if any member will do.
  const Key* only = nullptr;
  // Higher goes first.
  int priority = 0;
  // The replica that has just failed this request. It is chosen only if there is no other.
  const Replica* avoid = nullptr;
};

class Slot;

class Pool {
 public:
  struct Rules {
    routing::Strategy strategy = routing::Strategy::least_outstanding;
    // Each enforces its share of a limit, rounded up.
    std::uint32_t gateways = 1;
    size_t max_held = 0;
  };

  void update(Rules rules, std::vector<Member> members);

  [[nodiscard]] routing::Strategy strategy() const { return strategy_.load(std::memory_order_relaxed); }
  // Retries are earned by requests, so that a failing pool is not sent a multiple of its traffic.
  bool spend_retry();

  struct Gauges {
    Endpoint endpoint;
    size_t replicas = 0;
    size_t sick = 0;
    size_t in_flight = 0;
  };
  [[nodiscard]] std::vector<Gauges> gauges() const;
  [[nodiscard]] size_t waiting() const;

 private:
  friend class Slot;
  // Priority, negated, then arrival.
  using Place = std::pair<int, std::uint64_t>;

  void enter(Slot& slot);
  bool dispatch(Slot& slot);
  void dispatch_waiting();
  [[nodiscard]] Verdict<> check_prospects(const Claim& claim) const;
  [[nodiscard]] Verdict<> check_room(const Claim& claim) const;
  [[nodiscard]] size_t count_rivals(const Claim& claim) const;
  [[nodiscard]] bool has_replica_for(const Claim& claim) const;
  [[nodiscard]] int overflow_status(const Claim& claim) const;
  [[nodiscard]] std::uint32_t share_of(std::uint32_t limit) const {
    return (limit + rules_.gateways - 1) / rules_.gateways;
  }

  static constexpr double max_retry_credit = 1000;

  mutable std::mutex mutex_;
  Rules rules_;
  std::atomic<routing::Strategy> strategy_{};
  std::vector<Member> members_;
  std::map<Place, Slot*> queue_;
  std::uint64_t turns_ = 0;
  double retry_credit_ = max_retry_credit;
  // Scratch space for `dispatch`.
  std::vector<const routing::Load*> loads_;
  std::vector<std::pair<const Member*, const std::shared_ptr<Replica>*>> candidates_;
};

// A request's place in a pool: in the queue, and then on a replica. Destroying it gives up whichever it holds.
class Slot {
 public:
  Slot(Pool& pool, const Claim& claim);
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot();

  [[nodiscard]] bool was_queued() const { return was_queued_; }
  // True while the request must wait. `wake` is then called, on any thread, when it no longer must.
  bool must_wait(const std::function<void()>& wake);
  // Whether it waits for a replica to start, and not for one to free.
  [[nodiscard]] bool is_held() const;
  // Ends the wait with a refusal, unless a replica came first.
  void give_up(std::string_view timeout_flag, Duration waited);

  // These are for a slot that no longer waits.
  [[nodiscard]] const Verdict<>& verdict() const { return verdict_; }
  [[nodiscard]] const std::shared_ptr<Replica>& replica() const { return replica_; }
  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }
  [[nodiscard]] const routing::Choice& choice() const { return choice_; }
  [[nodiscard]] bool had_alternatives() const { return had_alternatives_; }
  // The prompt has been processed, and the replica has shown how it is.
  void note_first_byte(routing::Symptom symptom);
  void note(routing::Symptom symptom) { symptom_ = symptom; }

 private:
  friend class Pool;

  Pool& pool_;
  const Claim& claim_;
  bool was_queued_ = false;
  std::optional<Pool::Place> place_;
  std::function<void()> wake_;
  Verdict<> verdict_;
  std::shared_ptr<Replica> replica_;
  Endpoint endpoint_;
  routing::Choice choice_;
  bool had_alternatives_ = false;
  std::uint64_t booked_tokens_ = 0;
  routing::Symptom symptom_ = routing::Symptom::unknown;
};

}  // namespace davit::gateway
