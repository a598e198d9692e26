#include "sim/gateways.hpp"

#include <algorithm>

namespace davit::sim {
namespace {

// From one gateway's router to another's, through both processes and a data centre's network.
constexpr Duration transit_time = 1ms;

}  // namespace

Gateways::Gateways(Options options) : options_(options) {
  const auto on_dispatch = [this](routing::ActiveRequest& active) {
    const auto& in_flight = static_cast<InFlight&>(active);
    send(in_flight.id, static_cast<Replica*>(active.choice.replica)->engine, in_flight.part);
  };
  const bool has_peers = options.count > 1 && options.hear_each_other;
  while (gateways_.size() < options.count) gateways_.emplace_back(on_dispatch, has_peers);
}

scaling::Demand Gateways::take_demand() {
  scaling::Demand total;
  for (Gateway& gateway : gateways_) {
    total.add(scaling::demand_on(gateway.router, gateway.reported, [](const routing::Replica& replica) {
      return std::to_string(static_cast<const Replica&>(replica).engine);
    }));
  }
  return total;
}

void Gateways::on_fleet(std::span<const size_t> ready, TimePoint now) {
  now_ = now;
  if (!ready.empty()) reported_.resize(std::max(reported_.size(), ready.back() + 1));
  for (Gateway& gateway : gateways_) {
    while (gateway.replicas.size() < reported_.size()) {
      Replica& replica = gateway.replicas.emplace_back();
      replica.engine = gateway.replicas.size() - 1;
      replica.id = routing::hash(std::to_string(replica.engine));
      replica.kv_blocks.forget(true);
      replica.block_size = trace_block_tokens;
    }
    std::vector<routing::Replica*> replicas;
    for (const size_t engine : ready) replicas.push_back(&gateway.replicas[engine]);
    const routing::Share share{options_.hear_each_other ? options_.count : 1, options_.count};
    gateway.peers.update_router({.strategy = options_.strategy,
                                 .share = share,
                                 .first_token_target = options_.first_token_target,
                                 .token_gap_target = options_.token_gap_target},
                                std::move(replicas), now);
  }
}

Gateways::Gateway& Gateways::gateway_of(const ReplayRequest& call) {
  return gateways_[routing::combine(call.job.id, options_.seed) % gateways_.size()];
}

void Gateways::on_arrival(const ReplayRequest& call, TimePoint now) { enter(call, describe(call), Part::whole, now); }

std::optional<routing::Quote> Gateways::quote(const ReplayRequest& call, const routing::Request& request,
                                              TimePoint now) {
  return gateway_of(call).router.quote(request, now);
}

void Gateways::dispatch_if_waiting(std::uint64_t request, TimePoint now) {
  now_ = now;
  const auto found = in_flight_.find(request);
  if (found != in_flight_.end() && found->second.place) found->second.gateway->router.dispatch_now(found->second, now);
}

void Gateways::enter(const ReplayRequest& call, routing::Request request, Part part, TimePoint now) {
  now_ = now;
  InFlight& in_flight = in_flight_[call.job.id];
  in_flight.id = call.job.id;
  in_flight.request = &in_flight.input;
  in_flight.gateway = &gateway_of(call);
  in_flight.input = std::move(request);
  in_flight.part = part;
  in_flight.gateway->router.enter(in_flight, now);
}

routing::Request Gateways::describe(const ReplayRequest& call) {
  routing::Request request;
  const Job& job = call.job;
  request.tokens = static_cast<double>(job.prompt_tokens);
  request.streamed = options_.streamed;
  request.session = call.session;
  if (!routing::uses_caches(options_.strategy)) return request;

  // Text that is the same wherever the trace says that the prompts were.
  constexpr size_t words_per_block = trace_block_tokens * routing::bytes_per_token / sizeof(std::uint64_t);
  text_.clear();
  for (const std::uint64_t block : job.blocks) text_.insert(text_.end(), words_per_block, block);
  text_.insert(text_.end(), words_per_block, job.id);
  request.prompt.set_prompt(
      {reinterpret_cast<const char*>(text_.data()), job.prompt_tokens * routing::bytes_per_token});

  if (options_.strategy != routing::Strategy::kv_aware) return request;
  routing::TokenBlocks& exact = request.token_blocks;
  exact.hashes = job.blocks;
  exact.block_size = trace_block_tokens;
  exact.token_count = job.prompt_tokens;
  routing::KvBlockIndex::chain_in_place(exact.hashes);
  return request;
}

void Gateways::on_token(const ReplayRequest& call, size_t /*engine*/, const Token& token, TimePoint now) {
  note_tokens(token, call.job.output_tokens, now);
}

void Gateways::on_prefilled(const ReplayRequest& call, TimePoint now) {
  note_tokens({.job = call.job.id, .is_first = true, .is_last = true}, 1, now);
}

void Gateways::note_tokens(const Token& token, std::uint64_t output_tokens, TimePoint now) {
  now_ = now;
  InFlight& in_flight = in_flight_.at(token.job);
  routing::Router& router = in_flight.gateway->router;
  if (options_.streamed ? token.is_first : token.is_last) {
    router.note_first_byte(in_flight, routing::HealthSignal::success, now);
  }
  if (!token.is_last) return;
  const routing::Usage usage{.output_tokens = static_cast<double>(output_tokens)};
  router.leave(in_flight, routing::HealthSignal::unknown, usage, now);
  in_flight_.erase(token.job);
}

void Gateways::on_metrics(size_t engine, const Engine& state, TimePoint now) {
  now_ = now;
  const routing::LoadReport report{
      .running = static_cast<double>(state.running()),
      .waiting = static_cast<double>(state.waiting()),
      .cache_usage = state.cache_usage(),
      .computed_tokens = static_cast<double>(state.counters().prompt_tokens - state.counters().cached_tokens),
      .cache_tokens = static_cast<double>(state.profile().cache_tokens)};
  for (Gateway& gateway : gateways_) gateway.router.observe(gateway.replicas[engine], report, now);
}

TimePoint Gateways::next_batch_of(const Gateway& gateway) const {
  if (gateway.unsent.empty() && !gateway.wants_advance) return TimePoint::max();
  return std::max(now_, gateway.sent_at + routing::exchange_interval);
}

TimePoint Gateways::next_timer() const {
  TimePoint next = in_transit_.empty() ? TimePoint::max() : in_transit_.front().arrives;
  for (const Gateway& gateway : gateways_) next = std::min(next, next_batch_of(gateway));
  return next;
}

void Gateways::on_timer(TimePoint now) {
  now_ = now;
  for (; !in_transit_.empty() && in_transit_.front().arrives <= now; in_transit_.pop_front()) {
    Batch& batch = in_transit_.front();
    // A receiver cannot tell how long a batch took.
    for (routing::Update& update : batch.updates) update.at += transit_time;
    for (size_t i = 0; i < gateways_.size(); ++i) {
      std::vector<routing::Update> copy = batch.updates;
      if (i != batch.sender) gateways_[i].peers.apply(batch.sender, copy, now);
    }
  }
  for (size_t i = 0; i < gateways_.size(); ++i) {
    Gateway& gateway = gateways_[i];
    if (next_batch_of(gateway) > now) continue;
    if (std::exchange(gateway.wants_advance, false)) gateway.router.advance(now);
    in_transit_.push_back({now + transit_time, i, std::exchange(gateway.unsent, {})});
    gateway.sent_at = now;
  }
}

void Gateways::on_cache_events(size_t engine, std::span<const std::uint64_t> stored_prompt,
                               std::span<const std::uint64_t> evicted) {
  if (options_.strategy != routing::Strategy::kv_aware) return;
  std::unordered_set<std::uint64_t>& reported = reported_[engine];
  const auto first_new = std::ranges::find_if(stored_prompt, [&](auto block) { return !reported.contains(block); });
  const std::span stored(first_new, stored_prompt.end());
  const auto parent = first_new == stored_prompt.begin() ? std::nullopt : std::optional(first_new[-1]);
  reported.insert(stored.begin(), stored.end());
  for (const std::uint64_t block : evicted) reported.erase(block);
  for (Gateway& gateway : gateways_) {
    gateway.replicas[engine].kv_blocks.store(stored, stored, parent);
    gateway.replicas[engine].kv_blocks.remove(evicted);
  }
}

}  // namespace davit::sim
