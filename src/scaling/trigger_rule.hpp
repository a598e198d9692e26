// The arithmetic by which KEDA and the Horizontal Pod Autoscaler turn metrics into a number of replicas.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "scaling/sliding_window.hpp"

namespace davit::scaling {

// That of the HPA, which asks afresh each time unless metrics are cached.
inline constexpr Duration sync_period = 15s;

struct TriggerReading {
  std::string name;
  // Empty if it cannot be read.
  std::optional<double> value;
  // Above zero. It is for each replica if `is_average`, and else for the metric as it is.
  double target = 1;
  bool is_average = true;
  double activation = 0;
  // Counted over only part of its period, so that it may be higher.
  bool is_partial = false;

  [[nodiscard]] bool is_known() const { return value && !is_partial; }
};

class TriggerRule {
 public:
  struct Settings {
    int min_replicas = 1;
    int max_replicas = 1;
    Duration up_delay = 0s;
    Duration down_delay = 5min;
    Duration cooldown = 5min;
    // It does not sleep before this, unless it has been active.
    TimePoint earliest_sleep;
  };
  struct State {
    int desired = 0;
    int ready = 0;
    // Requests are waiting or running, or that cannot be ruled out.
    bool is_in_use = false;
    // What the requests that wait for a first replica call for; zero if there are none.
    int replicas_for_held = 0;
    bool is_starting = false;
  };
  struct Proposal {
    int replicas = 0;
    // Both are empty if the count is as it was.
    std::string reason;
    std::string explanation;
  };

  // It may be called at any rate. `are_fresh` says that a reading has been taken since the last call: the same
  // readings are acted on again only at the HPA's own period.
  Proposal propose(std::span<const TriggerReading> readings, bool are_fresh, const State& state,
                   const Settings& settings, TimePoint now);

  // Whether no trigger has been active, and no request has come, for half a minute.
  [[nodiscard]] bool is_idle(TimePoint now) const { return watched_since_ && now - quiet_since() >= 30s; }

 private:
  [[nodiscard]] TimePoint quiet_since() const {
    return std::max(*watched_since_, active_at_.value_or(*watched_since_));
  }
  Proposal follow_metrics(std::span<const TriggerReading> readings, const State& state, const Settings& settings,
                          TimePoint now);

  std::optional<TimePoint> active_at_;
  std::optional<TimePoint> watched_since_;
  TimePoint computed_at_;
  SlidingWindow scale_up_window_;
  SlidingWindow scale_down_window_;
  SlidingWindow sizes_;
};

}  // namespace davit::scaling
