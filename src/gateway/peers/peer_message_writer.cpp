#include <peer_message.pb.h>

#include <algorithm>
#include <cmath>

#include "gateway/peers/peer_message.hpp"

namespace davit::gateway {
namespace {

// A message is ended once it has about this much, which leaves room for the largest update.
constexpr size_t full_message_bytes = max_peer_message_bytes / 4;
constexpr size_t max_subset = 8192;
// More than an update or a third of an account's report takes, without its lists and texts.
constexpr size_t item_bytes = 128;

std::uint32_t whole(double count) { return static_cast<std::uint32_t>(std::clamp<double>(count + 0.5, 0, UINT32_MAX)); }

std::uint64_t microseconds_in(Duration duration) { return std::max<Duration>(duration, 0s) / 1us; }

void write_prompt(const auto& change, peer_wire::Update& wire) {
  wire.mutable_blocks()->Add(change.prompt.blocks().begin(), change.prompt.blocks().end());
  wire.set_prompt_bytes(change.prompt.bytes());
  wire.set_tokens(whole(change.tokens));
  wire.set_streamed(change.streamed);
  if (change.prefill == routing::Prefill::done) wire.set_prefill(peer_wire::Update::DONE);
  if (change.prefill == routing::Prefill::pending) wire.set_prefill(peer_wire::Update::PENDING);
}

void write_to(peer_wire::Update& wire, const routing::Queued& queued) {
  wire.set_stage(peer_wire::Update::QUEUED);
  write_prompt(queued, wire);
  wire.set_model(queued.model);
  wire.set_session(queued.session);
  wire.set_priority(queued.priority);
  wire.set_team(queued.team);
  wire.set_group(queued.group);
  wire.set_revision(queued.revision);
  if (queued.subset.size() <= max_subset) wire.mutable_subset()->Add(queued.subset.begin(), queued.subset.end());
  wire.set_delay_microseconds(microseconds_in(queued.delay));
  wire.set_cost(whole(queued.cost));
  wire.set_stamp_nanoseconds(queued.stamp.time_since_epoch() / 1ns);
}

void write_to(peer_wire::Update& wire, const routing::Dispatched& dispatched) {
  wire.set_stage(peer_wire::Update::DISPATCHED);
  write_prompt(dispatched, wire);
  wire.set_replica(dispatched.replica);
  wire.set_uncached_tokens(whole(dispatched.uncached_tokens));
  wire.set_saved_tokens(whole(dispatched.saved_tokens));
}

void write_to(peer_wire::Update& wire, const routing::FirstByte& first) {
  wire.set_stage(peer_wire::Update::FIRST_BYTE);
  wire.set_is_answer(first.is_answer);
}

void write_to(peer_wire::Update& wire, const routing::Ended& ended) {
  if (!ended.usage) return;
  wire.set_output_tokens(whole(ended.usage->output_tokens));
  if (ended.usage->prompt_tokens) wire.set_prompt_tokens(whole(*ended.usage->prompt_tokens));
  if (ended.usage->cached_tokens) wire.set_cached_tokens(whole(*ended.usage->cached_tokens));
}

void write_to(peer_wire::Estimate& wire, const routing::Estimate& estimate) {
  wire.set_value(estimate.value);
  wire.set_evidence(estimate.evidence);
}

void write_to(peer_wire::LearnedPool& wire, const routing::LearnedPool& learned) {
  const auto& [prefill, step, context] = learned.costs.each;
  write_to(*wire.mutable_prefill(), prefill);
  write_to(*wire.mutable_step(), step);
  write_to(*wire.mutable_context(), context);
  write_to(*wire.mutable_transfer(), learned.costs.transfer);
  wire.set_scatter(learned.costs.scatter);
  wire.set_observations(learned.costs.observations);
  wire.set_dispatches(whole(static_cast<double>(learned.traffic.dispatches)));
  wire.set_answers(whole(static_cast<double>(learned.traffic.answers)));
  wire.set_mean_prompt_tokens(whole(learned.traffic.mean_prompt_tokens));
  wire.set_mean_uncached_tokens(whole(learned.traffic.mean_uncached_tokens));
  wire.set_mean_saved_tokens(whole(learned.traffic.mean_saved_tokens));
  wire.set_mean_output_tokens(whole(learned.traffic.mean_output_tokens));
}

void write_to(peer_wire::LearnedReplica& wire, const routing::LearnedReplica& learned) {
  wire.set_id(learned.id);
  if (learned.slowness) {
    write_to(*wire.mutable_prefill_slowness(), learned.slowness->prefill);
    write_to(*wire.mutable_decode_slowness(), learned.slowness->decode);
  }
  wire.set_cache_tokens(whole(learned.cache_tokens));
  wire.set_token_scale(learned.token_scale);
  wire.set_proven_load(whole(learned.proven_load));
  wire.set_reused_tokens(whole(learned.reused_tokens));
  for (const auto& [block, age] : learned.blocks) {
    wire.add_blocks(block);
    wire.add_ages(age);
  }
}

void write_to(peer_wire::Counts& wire, const usage::Counts& counts) {
  wire.set_requests(counts.requests);
  wire.set_errors(counts.errors);
  wire.set_prompt_tokens(counts.prompt_tokens);
  wire.set_cached_tokens(counts.cached_tokens);
  wire.set_output_tokens(counts.output_tokens);
  wire.set_gpu_seconds(counts.gpu_seconds);
  wire.set_cost(counts.cost);
}

void write_to(peer_wire::Spending& wire, const usage::Spending& spending) {
  wire.set_last_used_seconds(static_cast<std::uint32_t>(WallClock::to_time_t(spending.last_used)));
  write_to(*wire.mutable_day(), spending.day);
  write_to(*wire.mutable_month(), spending.month);
  write_to(*wire.mutable_total(), spending.total);
}

void write_to(peer_wire::AccountReport& wire, const AccountReport& report) {
  wire.set_id(report.id);
  wire.set_in_flight(report.held.in_flight);
  wire.set_reserved_tokens(report.held.reserved.tokens);
  wire.set_reserved_cost(report.held.reserved.cost);
  wire.set_requests_per_minute(report.rates.requests);
  wire.set_tokens_per_minute(report.rates.tokens);
  wire.set_requests(report.requests);
  wire.set_tokens(report.tokens);
  wire.set_spent_requests(report.spent_requests);
  wire.set_spent_tokens(report.spent_tokens);
  if (report.used != usage::Counts()) write_to(*wire.mutable_used(), report.used);
  if (report.spending.last_used != WallTime()) write_to(*wire.mutable_spending(), report.spending);
}

}  // namespace

PeerMessageWriter::PeerMessageWriter() : wire_(std::make_unique<peer_wire::Message>()) {}

PeerMessageWriter::~PeerMessageWriter() = default;

std::string PeerMessageWriter::write(const PeerMessage& message, TimePoint now) {
  std::string bytes;
  size_t filled = 0;
  const auto end_message = [&] {
    const size_t size = wire_->ByteSizeLong();
    for (int shift = 24; shift >= 0; shift -= 8) bytes.push_back(static_cast<char>(size >> shift));
    bytes.resize(bytes.size() + size);
    wire_->SerializeWithCachedSizesToArray(reinterpret_cast<std::uint8_t*>(bytes.data() + bytes.size() - size));
    wire_->Clear();
    filled = 0;
  };
  const auto begin_pool = [&](std::uint64_t id) {
    filled += item_bytes;
    if (filled > full_message_bytes) end_message();
    peer_wire::Pool* pool = wire_->add_pools();
    pool->set_id(id);
    return pool;
  };

  for (const PeerMessage::Pool& pool : message.pools) {
    peer_wire::Pool* wire = begin_pool(pool.id);
    if (pool.learned) write_to(*wire->mutable_learned(), *pool.learned);
    for (const routing::LearnedReplica& replica : pool.replicas) write_to(*wire->add_replicas(), replica);
    for (const routing::Update& update : pool.updates) {
      if (filled > full_message_bytes) wire = begin_pool(pool.id);
      peer_wire::Update& item = *wire->add_updates();
      item.set_request(update.request);
      item.set_age_microseconds(microseconds_in(now - update.at));
      std::visit([&](const auto& change) { write_to(item, change); }, update.change);
      filled += item_bytes + (sizeof(std::uint64_t) * (item.blocks_size() + item.subset_size())) + item.model().size() +
                item.team().size();
    }
  }
  for (const AccountReport& report : message.accounts) {
    filled += (3 * item_bytes) + report.id.size();
    if (filled > full_message_bytes) end_message();
    write_to(*wire_->add_accounts(), report);
  }
  wire_->set_ends_history(message.ends_history);
  wire_->set_is_leaving(message.is_leaving);
  end_message();
  return bytes;
}

}  // namespace davit::gateway
