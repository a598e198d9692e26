// The prefill half of a request for a model with roles. The decode half is an ordinary run of attempts, which asks this
// how each is to be made. vLLM's prefill comes before them all, and SGLang's runs beside each.
#pragma once

#include "gateway/dispatch/forwarding.hpp"
#include "gateway/dispatch/prefill_call.hpp"
#include "gateway/dispatch/split_plan.hpp"

namespace davit::gateway {

class Exchange {
 public:
  // Decides whether the request is split.
  Exchange(const Forwarding& forwarding, const RoutingInput& input, const routing::Request& request);

  // Has the prompt read, where that comes first. It fails only for what is the caller's doing.
  http::Task<HttpResult<>> begin();
  // Before each slot on a decoder: says what the request needs of it, and shortens the wait to what a lease allows.
  void prepare(routing::Request& request, Slot::Timeouts& timeouts);
  // For a slot that was refused. True if only the transfer stood in the way, which has now been given up.
  bool goes_on_alone(const routing::Request& request, const LocalReply& refusal);
  // `has_fallback` is as for Relay.
  http::Task<Attempt> attempt(Slot& decoder, bool has_fallback);
  // Frees the blocks of a finished prefill that no decoder was told of.
  http::Task<> release();

 private:
  // A prompt that vLLM has read, and keeps for a decoder.
  struct Lease {
    PrefillAnswer answer;
    // What the prefill replica was sent as the model, if that is an adapter. It names a version.
    std::string adapter;
    // A request waits for a better decoder until the first, and is not sent with the blocks' names after the second.
    TimePoint waits_until;
    TimePoint usable_until;
    // Whether a decoder may have been told of it. The blocks are then that one's to free, and may soon hold another
    // prompt, so no other is told.
    bool is_claimed = false;
  };

  http::Task<HttpResult<>> await_prefill_slot(Slot& slot, Duration hold_timeout);
  // True if another prefill replica is worth trying.
  bool note_failure(const PrefillCall& call, Slot& slot);
  void take_lease(const PrefillAnswer& answer, const Slot& slot);
  void give_up(std::string_view reason);
  [[nodiscard]] bool has_transfer() const { return lease_ && record_.is_split; }

  http::Task<Attempt> attempt_after_prefill(Slot& decoder);
  http::Task<Attempt> attempt_beside_prefill(Slot& decoder, bool has_fallback);

  const Forwarding& forwarding_;
  const RequestContext& context_;
  SplitRecord& record_;
  Pool& prefill_pool_;
  const SplitPlan plan_;
  const routing::Request& request_;
  // It keeps the replica that prefill_request_ avoids alive.
  std::shared_ptr<Replica> failed_;
  routing::Request prefill_request_;
  std::optional<Lease> lease_;
  bool is_wait_shortened_ = false;
};

}  // namespace davit::gateway
