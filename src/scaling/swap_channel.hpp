// What the autoscaler and the scheduler of one machine tell each other. The scheduler knows who must make room, but a
// replica count has one writer.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "base/clock.hpp"
#include "base/object.hpp"

namespace davit::scaling {

// What the autoscaler knows of a Deployment that it sizes.
struct ReplicaClaim {
  int min_replicas = 0;
  // What its load cannot do without.
  int needed = 0;
  int priority = 0;
  bool has_waiting_requests = false;
  // For decoders: the Deployment of their prefill replicas, which are of no use without them.
  std::optional<ObjectKey> prefill;

  bool operator==(const ReplicaClaim&) const = default;
};
using ReplicaClaims = std::map<ObjectKey, ReplicaClaim>;

// Asks that a Deployment shrink to `replicas`.
struct SwapRequest {
  int replicas = 0;
  // The Deployment that it makes room for.
  ObjectKey preemptor;
  // Otherwise it is RAM that is short.
  bool lacks_gpus = false;
  TimePoint made_at;
};
using SwapRequests = std::map<ObjectKey, SwapRequest>;

// Safe to share between threads. Each side listens for as long as it lives, and then passes an empty function.
class SwapChannel {
 public:
  void on_claims(std::function<void()> listener);
  void publish(ReplicaClaims claims);
  [[nodiscard]] ReplicaClaims claims() const;

  void on_request(std::function<void()> listener);
  void request(const ObjectKey& deployment, SwapRequest request);
  // Spares a new Deployment the wait for the autoscaler's next round.
  void ask_for_claim(const ObjectKey& deployment);
  SwapRequests take_requests();

 private:
  mutable std::mutex mutex_;
  ReplicaClaims claims_;
  SwapRequests requests_;
  std::function<void()> on_claims_;
  std::function<void()> on_request_;
};

}  // namespace davit::scaling
