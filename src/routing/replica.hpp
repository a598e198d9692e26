// All that the router knows of one replica: what it was sent, how it answered, and what its engine reports.
#pragma once

#include <optional>
#include <tuple>

#include "base/text.hpp"
#include "routing/backlog.hpp"
#include "routing/kv_block_index.hpp"
#include "routing/latency_model.hpp"
#include "routing/outlier_detector.hpp"
#include "routing/prefix_index.hpp"
#include "routing/request.hpp"
#include "routing/share.hpp"
#include "routing/stall.hpp"
#include "routing/time_meter.hpp"

namespace davit::routing {

// A request seldom waits for room in a cache of which running requests hold less than this share.
inline constexpr double roomy_cache_usage = 0.8;

// One reading of an engine's metrics. Tokens are the engine's own.
struct LoadReport {
  double running = 0;
  double waiting = 0;
  // The share of the cache that running requests hold.
  double cache_usage = 0;
  // Prompt tokens that missed the cache, since the engine started.
  std::optional<double> computed_tokens;
  std::optional<double> cache_tokens;
  // A count that rises with every step of the engine.
  std::optional<double> progress;
  // How many data-parallel engines answer at the one address.
  size_t ranks = 1;
  // The LoRA adapters in use or on their way, and how many fit at once; zero if that is not known.
  Strings active_adapters;
  size_t max_adapters = 0;
};

// What an answer said of its own tokens, in the engine's count.
struct Usage {
  std::optional<double> prompt_tokens;
  std::optional<double> cached_tokens;
  double output_tokens = 0;
};

// One request's share of a replica's load.
struct Booking {
  std::uint64_t turn = 0;
  TimePoint sent_at;
  // The tokens that the replica lacks, and must compute or else fetch.
  double uncached = 0;
  double transferred = 0;
  // What it found yet to be computed and yet to be fetched, and the replica's count of tokens sent once it had joined.
  double ahead = 0;
  double transfers_ahead = 0;
  double sent_tokens = 0;
  // How much of the prompt the index remembered at any age, and that age. The answer shows whether it was still held.
  double indexed = 0;
  double indexed_age = 0;
  // The same for the part that is young enough to be counted on.
  double likely_cached = 0;
  double likely_cached_age = 0;
  std::optional<TimePoint> first_byte_at;
  // Whether another gateway sent it.
  bool is_peers = false;
  TimeMeter::Entry metered;

  // The tokens that the replica must fetch before it can begin the answer.
  [[nodiscard]] double awaited_transfers() const { return transferred > 0 ? transfers_ahead + transferred : 0; }
};

// What a gateway has learned of a replica, for one that is starting. The fields are those of Replica.
struct LearnedReplica {
  std::uint64_t id = 0;
  std::optional<LatencyModel::Slowness> slowness;
  double cache_tokens = 0;
  double token_scale = 1;
  double proven_load = 0;
  double reused_tokens = 0;
  std::vector<PrefixIndex::AgedBlock> blocks;
};

struct Replica {
  // The same in every gateway, so that they hash alike.
  std::uint64_t id = 0;
  std::uint64_t group = 0;
  // Only replicas of one revision exchange KV cache. Zero is for one that exchanges none.
  std::uint64_t revision = 0;
  // Requests at once, from all gateways; zero for no limit.
  std::uint32_t limit = 0;
  Share share;
  // What the engine lists. With no models, it is taken to serve any.
  Strings models;
  Strings adapters;
  // Those that the pool is meant to have, in order. A request for one waits for a replica that lists it.
  Strings declared_adapters;

  OutlierDetector health;
  StallDetector stall;
  LatencyModel latency;
  Backlog backlog;
  PrefixIndex prefixes;
  KvBlockIndex kv_blocks;
  // The size of the blocks in `kv_blocks`; zero until the engine has stored one.
  std::uint32_t block_size = 0;

  // This gateway's requests, its peers', and the tokens of all their prompts.
  std::uint32_t in_flight = 0;
  std::uint32_t peers_in_flight = 0;
  double context_tokens = 0;
  // When it was last chosen, as a count of the router's dispatches.
  std::uint64_t last_turn = 0;
  // Waiting requests that have chosen it, and their prefill, during one pass over them.
  std::uint32_t promised_requests = 0;
  double promised_tokens = 0;
  // Requests that will be sent to it within an exchange, and the prefill of the streamed ones, during the same pass.
  std::uint32_t reserved_requests = 0;
  double reserved_tokens = 0;
  // Whether it is no longer kept for a peer's request that wants it, during the same pass.
  bool has_lapsed = false;
  // Since when it has been kept for a peer's request, with nothing sent to it.
  std::optional<TimePoint> reserved_since;
  // Requests that reached it by another way, such as a gateway that is not heard.
  double foreign_requests = 0;
  // How many requests its engine runs at once; empty until it has been seen to refuse more.
  std::optional<double> max_running;
  // Of recent requests that came here for its cache.
  double reused_tokens = 0;
  // Empty while the engine's metrics cannot be read.
  std::optional<LoadReport> report;
  // Whether it has ever given a token.
  bool has_answered = false;
  // Whether its stall is being tested with requests of the gateway's own, so that no caller's need be risked.
  bool is_probed = false;

  Booking book(const Request& request, double lacking, std::uint64_t turn, bool is_peers, TimePoint now);
  // `is_answer` is false for an error, which says nothing of the replica's speed.
  void note_first_byte(const Request& request, Booking& booking, bool is_answer, TimePoint now);
  // `usage` is given for an answer that ran to its end. Returns the request's share of the replica's time, in seconds.
  double release(const Request& request, const Booking& booking, const std::optional<Usage>& usage, TimePoint now);
  void observe(std::optional<LoadReport> reading, TimePoint now);
  // `has_output` is whether any request has had a token from it since the last call.
  void check_progress(bool has_output, TimePoint now);
  // Whether a request that has had no answer should expect none.
  [[nodiscard]] bool has_stalled_on(const Booking& booking, TimePoint now) const;

  // Empty if it has never had a request.
  [[nodiscard]] std::optional<LearnedReplica> learned() const;
  void adopt(const LearnedReplica& learned);

  // The engine's tokens for each that the router estimates.
  [[nodiscard]] double token_scale() const { return token_scale_; }
  // Whether its metrics have ever been understood, which makes it one engine of a known kind.
  [[nodiscard]] bool has_reported() const { return read_at_ != TimePoint(); }
  [[nodiscard]] double prefill_left(TimePoint now) const {
    return backlog.left(latency.seconds_per_prefill_token(), now);
  }
  [[nodiscard]] double transfers_left(TimePoint now) const {
    return transfer_backlog_.left(latency.seconds_per_transferred_token(), now);
  }
  [[nodiscard]] std::uint32_t load() const { return in_flight + peers_in_flight + reserved_requests; }
  [[nodiscard]] bool is_at_limit() const { return limit > 0 && load() >= share.of(limit); }
  // How many of its requests may be queueing in an engine that has shown no queue so far.
  [[nodiscard]] double unseen_queue() const;
  // Its requests, with those that wait for it, beyond the most that it has been seen to run at once, as a multiple of
  // that.
  [[nodiscard]] double overload() const;
  // Whether requests already queue inside the engine, where their order can no longer be changed. A queue that is
  // shorter than `tolerated` does not count.
  [[nodiscard]] bool is_full(double tolerated) const;
  // Whether it would soon turn to this much more prefill. `queued_per_replica` is how many requests wait for each
  // replica.
  [[nodiscard]] bool can_begin(double tokens, double queued_per_replica, TimePoint now) const;

 private:
  void begin_transfer(const Request& request, const Booking& booking, TimePoint now);
  void end_transfer(const Request& request, const Booking& booking, bool finished, TimePoint now);
  void end_prefill(const Request& request, const Booking& booking, bool finished, TimePoint now);
  void discount_transfers(LoadReport& reading, TimePoint now);
  void learn_from_answer(const Request& request, const Booking& booking, double output_tokens, TimePoint now);
  void learn_capacity(const Booking& booking, double cached);
  void note_progress();
  [[nodiscard]] bool is_progress_due() const;
  [[nodiscard]] Duration longest_silence() const;

  TimeMeter meter_;
  // Of the finished prefills that it has been sent.
  Backlog transfer_backlog_;
  double token_scale_ = 1;
  bool capacity_is_reported_ = false;
  double sent_tokens_ = 0;
  // Sent, and not yet seen in the engine's count of computed tokens.
  double uncounted_tokens_ = 0;
  std::uint32_t unanswered_ = 0;
  // Those among them whose prompts are read elsewhere.
  std::uint32_t transfers_ = 0;
  // When those that were lately sent a finished prefill should have fetched it.
  std::vector<TimePoint> transfers_due_;
  // The uncached tokens of those among them that are not streamed.
  double unwatched_tokens_ = 0;
  // Those among them that are this gateway's, and of those the streams. It sees no others' tokens, so only these can
  // show a stall.
  std::uint32_t own_unanswered_ = 0;
  std::uint32_t own_unanswered_streams_ = 0;
  // Since the last reading: the most that were in flight, and those sent less those that the engine turned to.
  std::uint32_t peak_in_flight_ = 0;
  double queue_growth_ = 0;
  double most_running_ = 0;
  // The same, or without metrics the most requests that it had when it answered one.
  double proven_load_ = 0;
  TimePoint read_at_;
  bool queue_persists_ = false;
  bool counts_progress_ = false;
  // Progress, running requests and cache use at the last good reading. llama.cpp gives none during a long step.
  std::optional<std::tuple<std::optional<double>, double, double>> signs_of_work_;
};

}  // namespace davit::routing
