#include "sim/ranks.hpp"

#include <set>

#include "base/log.hpp"
#include "sim/side_channel.hpp"

namespace davit::sim {
namespace {

// What all ranks must agree in.
Json shape_of(const RankOptions& options) {
  return {{"nodes", options.nodes},
          {"tensor_parallel_size", options.tensor_parallel_size},
          {"pipeline_parallel_size", options.pipeline_parallel_size}};
}

// Rank 0's view of the others. Each stays in one call for as long as it lives.
class Rendezvous {
 public:
  Rendezvous(http::Listener listener, RankOptions options)
      : options_(std::move(options)), channel_(std::move(listener), std::bind_front(&Rendezvous::host, this)) {}

  // Fails once a rank that had joined is gone.
  Result<bool> is_complete() {
    const std::scoped_lock lock(mutex_);
    if (lost_) return fail(Code::unavailable, "lost rank {}", *lost_);
    return std::ssize(joined_) + 1 == options_.nodes;
  }

 private:
  Result<Json> host(PeerCall& call) {
    const std::int64_t rank = integer_at(call.arguments, "rank");
    if (member(call.arguments, "shape") != shape_of(options_)) {
      return fail(Code::invalid, "rank 0 was started with {}", to_text(shape_of(options_)));
    }
    if (const std::scoped_lock lock(mutex_); !joined_.insert(rank).second) {
      return fail(Code::invalid, "rank {} has joined already", rank);
    }
    while (call.hold_for(hang_up_check_interval)) call.notify(is_complete().value_or(false));
    const std::scoped_lock lock(mutex_);
    lost_ = lost_.value_or(rank);
    return fail(Code::unavailable, "it is stopping");
  }

  RankOptions options_;
  std::mutex mutex_;
  std::set<std::int64_t> joined_;
  std::optional<std::int64_t> lost_;
  SideChannel channel_;
};

Result<> lead(const RankOptions& options, const StopSignals& signals, const std::function<Result<>()>& start) {
  Rendezvous rendezvous(TRY(http::listen_on(options.master)), options);
  log::info("waiting for {} on {}", counted(options.nodes - 1, "more rank"), options.master.text());
  for (bool has_started = false; !signals.pending(); std::this_thread::sleep_for(hang_up_check_interval)) {
    const bool is_complete = TRY(rendezvous.is_complete());
    if (is_complete && !std::exchange(has_started, true)) TRY(start());
  }
  return {};
}

Result<> follow(const RankOptions& options, const StopSignals& signals, const std::function<Result<>()>& start) {
  log::info("joining {} as rank {}", options.master.text(), options.rank);
  while (!signals.pending() && !http::connect_to(options.master, 1s)) std::this_thread::sleep_for(100ms);
  bool has_started = false;
  Result<> started;
  const auto on_notice = [&](const Json& is_complete) -> Result<> {
    if (signals.pending()) return fail(Code::unavailable, "stopping");
    if (is_complete == true && !std::exchange(has_started, true)) started = start();
    return started;
  };
  const Json arguments{{"rank", options.rank}, {"shape", shape_of(options)}};
  const Result<Json> ended = PeerClient().call(options.master, "/join", arguments, on_notice);
  if (ended || !started || signals.pending()) return started;
  return fail(ended.error()).within("lost rank 0");
}

}  // namespace

Result<> run_as_rank(const RankOptions& options, const StopSignals& signals, const std::function<Result<>()>& start) {
  if (options.rank >= options.nodes) {
    return fail(Code::misuse, "--node-rank is {}, and must be below --nnodes, {}", options.rank, options.nodes);
  }
  if (const std::int64_t size = options.tensor_parallel_size * options.pipeline_parallel_size;
      size % options.nodes != 0) {
    return fail(Code::misuse, "the parallel sizes multiply to {}, which {} nodes cannot share evenly", size,
                options.nodes);
  }
  if (options.nodes > 1) return options.rank == 0 ? lead(options, signals, start) : follow(options, signals, start);
  TRY(start());
  signals.wait();
  return {};
}

}  // namespace davit::sim
