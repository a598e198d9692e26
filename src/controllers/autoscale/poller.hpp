// Repeats queries to the outside world, beside the autoscaler's loop, so that a server that hangs holds up no decision
// and no other query. A query that nobody has wanted for a while is dropped.
#pragma once

#include "base/result.hpp"
#include "controllers/autoscale/call_pool.hpp"

namespace davit::controllers::autoscale {

template <class Answer>
class Poller {
 public:
  using Call = std::function<Result<Answer>(const std::stop_token&)>;
  struct Latest {
    // Empty until it has first been asked. An answer that has grown stale has become an error.
    std::optional<Result<Answer>> outcome;
    // Rises with each outcome.
    std::uint64_t serial = 0;
    bool has_ever_answered = false;
  };

  // To be called in each round; it starts the query whenever that is due. `query_key` must tell it from every other,
  // and `group` is the pool's.
  Latest ask(const std::string& query_key, const std::string& group, Duration interval, Call call) {
    const TimePoint now = Clock::now();
    Entry& entry = entries_[query_key];
    entry.is_wanted = true;
    entry.wanted_at = now;
    if (const std::optional<Result<Answer>> outcome = take_result(entry.call)) {
      entry.latest = {outcome, entry.latest.serial + 1, entry.latest.has_ever_answered || *outcome};
      entry.answered_at = now;
    }
    if (!entry.call.valid() && now >= entry.due) {
      entry.call = pool_.start(group, std::move(call));
      entry.due = now + interval - jitter;
    }
    Latest latest = entry.latest;
    if (latest.outcome && now - entry.answered_at > 2 * interval + grace_period) {
      latest.outcome = fail(Code::expired, "its last reading is stale");
    }
    return latest;
  }

  // To be called after each round. A query that the round did not want is no longer repeated, so its answer could pass
  // for fresh if it were wanted again.
  void sweep() {
    const TimePoint now = Clock::now();
    std::erase_if(entries_, [&](const auto& each) { return now - each.second.wanted_at > grace_period; });
    for (auto& [key, entry] : entries_) {
      if (std::exchange(entry.is_wanted, false)) continue;
      entry.latest.outcome.reset();
      entry.call = {};
      entry.due = now;
    }
  }

 private:
  static constexpr Duration grace_period = 15s;
  // A round that comes a little early must not put a query off until the next.
  static constexpr Duration jitter = 250ms;

  struct Entry {
    std::future<Result<Answer>> call;
    TimePoint due;
    bool is_wanted = false;
    TimePoint wanted_at;
    TimePoint answered_at;
    Latest latest;
  };

  std::map<std::string, Entry> entries_;
  CallPool pool_{8};
};

}  // namespace davit::controllers::autoscale
