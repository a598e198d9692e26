#include <peer_message.pb.h>

#include <algorithm>

#include "base/quantity.hpp"
#include "gateway/peers/peer_message.hpp"

namespace davit::gateway {
namespace {

constexpr size_t length_bytes = 4;
// Some 100,000 requests a second, or the indexes of 5,000 replicas at once.
constexpr size_t max_bytes_per_minute = size_t{2} << 30;
// What a message counts for at least. A gateway sends up to 500 a second.
constexpr size_t least_counted_bytes = size_t{16} << 10;
// A message's parts are kept for the next, and those of different shapes add up. They are freed after this much.
constexpr size_t max_parsed_bytes = size_t{256} << 10;
constexpr size_t max_account_bytes = 256;
// Longer times are not told apart.
constexpr Duration longest_time = 24h;

Duration duration_of(std::uint64_t microseconds) {
  return std::chrono::microseconds(std::min<std::uint64_t>(microseconds, longest_time / 1us));
}

Result<double> in_range(double value, double least, double greatest) {
  if (value >= least && value <= greatest) return value;
  return fail(Code::invalid, "it has a learned rate of {}", value);
}

Result<routing::Fingerprint> read_prompt(const peer_wire::Update& wire) {
  const auto blocks = static_cast<size_t>(wire.blocks_size());
  if (blocks > routing::max_blocks || routing::bytes_in(blocks) > wire.prompt_bytes()) {
    return fail(Code::invalid, "a prompt has too many blocks");
  }
  return routing::Fingerprint({wire.blocks().begin(), wire.blocks().end()}, wire.prompt_bytes());
}

routing::Prefill read_prefill(const peer_wire::Update& wire) {
  if (wire.prefill() == peer_wire::Update::DONE) return routing::Prefill::done;
  return wire.prefill() == peer_wire::Update::PENDING ? routing::Prefill::pending : routing::Prefill::here;
}

Result<routing::Queued> read_queued(const peer_wire::Update& wire) {
  if (!std::ranges::is_sorted(wire.subset())) return fail(Code::invalid, "a subset is out of order");
  // The queue negates priorities.
  if (wire.priority() == INT64_MIN) return fail(Code::invalid, "a priority is too low");
  routing::Fingerprint prompt = TRY(read_prompt(wire));
  return routing::Queued{.prompt = std::move(prompt),
                         .tokens = static_cast<double>(wire.tokens()),
                         .streamed = wire.streamed(),
                         .prefill = read_prefill(wire),
                         .model = wire.model(),
                         .session = wire.session(),
                         .priority = wire.priority(),
                         .team = wire.team(),
                         .group = wire.group(),
                         .revision = wire.revision(),
                         .subset = {wire.subset().begin(), wire.subset().end()},
                         .delay = duration_of(wire.delay_microseconds()),
                         .cost = static_cast<double>(wire.cost()),
                         .stamp = WallTime(std::chrono::nanoseconds(wire.stamp_nanoseconds()))};
}

Result<routing::Dispatched> read_dispatched(const peer_wire::Update& wire) {
  routing::Fingerprint prompt = TRY(read_prompt(wire));
  return routing::Dispatched{.prompt = std::move(prompt),
                             .tokens = static_cast<double>(wire.tokens()),
                             .streamed = wire.streamed(),
                             .prefill = read_prefill(wire),
                             .replica = wire.replica(),
                             .uncached_tokens = static_cast<double>(wire.uncached_tokens()),
                             .saved_tokens = static_cast<double>(wire.saved_tokens())};
}

routing::Ended read_ended(const peer_wire::Update& wire) {
  if (!wire.has_output_tokens()) return {};
  routing::Usage usage{.output_tokens = static_cast<double>(wire.output_tokens())};
  if (wire.has_prompt_tokens()) usage.prompt_tokens = wire.prompt_tokens();
  if (wire.has_cached_tokens()) usage.cached_tokens = wire.cached_tokens();
  return {usage};
}

Result<routing::Estimate> read_estimate(const peer_wire::Estimate& wire) {
  const double value = TRY(in_range(wire.value(), routing::Estimate::least, routing::Estimate::greatest));
  return routing::Estimate{value, TRY(in_range(wire.evidence(), 0, 1000))};
}

Result<routing::LearnedPool> read_learned(const peer_wire::LearnedPool& wire) {
  routing::Estimate transfer = routing::LatencyModel::PoolCosts().transfer;
  if (wire.has_transfer()) transfer = TRY(read_estimate(wire.transfer()));
  return routing::LearnedPool{.costs = {.each = {TRY(read_estimate(wire.prefill())), TRY(read_estimate(wire.step())),
                                                 TRY(read_estimate(wire.context()))},
                                        .scatter = TRY(in_range(wire.scatter(), 0, 1e6)),
                                        .observations = wire.observations(),
                                        .transfer = transfer},
                              .traffic = {.dispatches = wire.dispatches(),
                                          .answers = wire.answers(),
                                          .mean_prompt_tokens = static_cast<double>(wire.mean_prompt_tokens()),
                                          .mean_uncached_tokens = static_cast<double>(wire.mean_uncached_tokens()),
                                          .mean_saved_tokens = static_cast<double>(wire.mean_saved_tokens()),
                                          .mean_output_tokens = static_cast<double>(wire.mean_output_tokens())}};
}

Result<routing::LearnedReplica> read_learned(const peer_wire::LearnedReplica& wire) {
  if (wire.blocks_size() != wire.ages_size()) return fail(Code::invalid, "an index lacks the ages of its blocks");
  routing::LearnedReplica learned{.id = wire.id(),
                                  .cache_tokens = static_cast<double>(wire.cache_tokens()),
                                  .proven_load = static_cast<double>(wire.proven_load()),
                                  .reused_tokens = static_cast<double>(wire.reused_tokens())};
  learned.token_scale = TRY(in_range(wire.token_scale(), 0.01, 100));
  if (wire.has_prefill_slowness()) {
    learned.slowness = {TRY(read_estimate(wire.prefill_slowness())), TRY(read_estimate(wire.decode_slowness()))};
  }
  for (int i = 0; i < wire.blocks_size(); ++i) learned.blocks.push_back({wire.blocks(i), wire.ages(i)});
  return learned;
}

Result<PeerMessage::Pool> read_pool(const peer_wire::Pool& wire, TimePoint now) {
  PeerMessage::Pool pool{.id = wire.id()};
  if (wire.has_learned()) pool.learned = TRY(read_learned(wire.learned()));
  for (const peer_wire::LearnedReplica& replica : wire.replicas()) pool.replicas.push_back(TRY(read_learned(replica)));
  pool.updates.reserve(wire.updates_size());
  for (const peer_wire::Update& item : wire.updates()) {
    const auto add = [&](auto change) {
      pool.updates.emplace_back(item.request(), now - duration_of(item.age_microseconds()), std::move(change));
    };
    if (item.stage() == peer_wire::Update::QUEUED) add(TRY(read_queued(item)));
    if (item.stage() == peer_wire::Update::DISPATCHED) add(TRY(read_dispatched(item)));
    if (item.stage() == peer_wire::Update::FIRST_BYTE) add(routing::FirstByte{item.is_answer()});
    if (item.stage() == peer_wire::Update::ENDED) add(read_ended(item));
  }
  return pool;
}

// What is not a number is nothing.
double amount_in(double value) { return value > 0 ? std::min(value, 1e30) : 0; }

usage::Counts read_counts(const peer_wire::Counts& wire) {
  const auto count = [](std::uint64_t value) {
    return static_cast<std::int64_t>(std::min<std::uint64_t>(value, usage::Counts::limit));
  };
  return {count(wire.requests()),      count(wire.errors()),        count(wire.prompt_tokens()),
          count(wire.cached_tokens()), count(wire.output_tokens()), amount_in(wire.gpu_seconds()),
          amount_in(wire.cost())};
}

Result<AccountReport> read_account(const peer_wire::AccountReport& wire) {
  if (wire.id().size() > max_account_bytes) return fail(Code::invalid, "an account's name is too long");
  const peer_wire::Spending& spending = wire.spending();
  return AccountReport{.id = wire.id(),
                       .held = {wire.in_flight(), {amount_in(wire.reserved_tokens()), amount_in(wire.reserved_cost())}},
                       .rates = {wire.requests_per_minute(), wire.tokens_per_minute()},
                       .requests = wire.requests(),
                       .tokens = wire.tokens(),
                       .used = read_counts(wire.used()),
                       .spent_requests = wire.spent_requests(),
                       .spent_tokens = wire.spent_tokens(),
                       .spending = {WallClock::from_time_t(spending.last_used_seconds()), read_counts(spending.day()),
                                    read_counts(spending.month()), read_counts(spending.total())}};
}

Result<PeerMessage> read_message(std::string_view bytes, peer_wire::Message& wire, TimePoint now) {
  if (!wire.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return fail(Code::invalid, "it is no protocol buffer");
  }
  PeerMessage message{.ends_history = wire.ends_history(), .is_leaving = wire.is_leaving()};
  for (const peer_wire::Pool& pool : wire.pools()) message.pools.push_back(TRY(read_pool(pool, now)));
  for (const peer_wire::AccountReport& item : wire.accounts()) message.accounts.push_back(TRY(read_account(item)));
  return message;
}

}  // namespace

PeerMessageReader::PeerMessageReader() : wire_(std::make_unique<peer_wire::Message>()) {}

PeerMessageReader::~PeerMessageReader() = default;

Result<> PeerMessageReader::read(std::string_view piece, TimePoint now,
                                 const std::function<Result<>(PeerMessage&)>& take) {
  received_.refill(max_bytes_per_minute, now);
  std::string_view rest = pending_ += piece;
  while (rest.size() >= length_bytes) {
    size_t size = 0;
    for (const char byte : rest.substr(0, length_bytes)) size = (size << 8) | static_cast<std::uint8_t>(byte);
    if (size > max_peer_message_bytes) {
      return fail(Code::too_large, "it sent a message of more than {}", format_bytes(max_peer_message_bytes));
    }
    if (rest.size() < length_bytes + size) break;
    received_.spend(static_cast<double>(std::max(size, least_counted_bytes)));
    if (received_.wait_for(0) > 0s) return fail(Code::too_large, "it sent a flood of messages");
    Result<PeerMessage> message = read_message(rest.substr(length_bytes, size), *wire_, now);
    if (!message) return fail(message.error()).within("it sent a malformed message");
    parsed_bytes_ += size;
    if (parsed_bytes_ > max_parsed_bytes) {
      wire_ = std::make_unique<peer_wire::Message>();
      parsed_bytes_ = 0;
    }
    TRY(take(*message));
    rest.remove_prefix(length_bytes + size);
  }
  pending_.erase(0, pending_.size() - rest.size());
  return {};
}

}  // namespace davit::gateway
