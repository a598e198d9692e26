// Sizes the variants of one model together, from the work that arrives for it. It has no clock and does no I/O, so the
// operator and the simulator run the same code.
#pragma once

#include <map>

#include "scaling/burst_history.hpp"
#include "scaling/demand.hpp"
#include "scaling/gpu_user.hpp"
#include "scaling/load.hpp"
#include "scaling/mix.hpp"
#include "scaling/sliding_window.hpp"

namespace davit::scaling {

// What one engine's metrics say.
struct EngineLoad {
  double running = 0;
  double waiting = 0;
  double cache_usage = 0;
};

struct Variant {
  std::string name;
  double price = 1;
  int min_replicas = 1;
  int max_replicas = 1;
  // As last asked for. Of those, some are ready, and some cannot be scheduled or keep failing. The rest are starting.
  int desired = 0;
  int ready = 0;
  int blocked = 0;
  // Beyond those asked for. They finish their requests, and hold their GPUs meanwhile.
  int leaving = 0;
  // It has callers that no other variant may serve, and so many of their requests wait for its first replica.
  bool has_own_callers = false;
  double held = 0;
  // How many requests a replica may be sent at once; zero if no limit is stated.
  double max_concurrent = 0;
  // Given for the decoders of a split model, whose batches may then grow only as far as this allows.
  std::optional<Duration> token_gap_target;
  // The names of its ready pods, and the readings of those that can be read.
  Strings pods;
  std::vector<EngineLoad> engines;
};

// What is worth keeping across restarts.
struct LearnedParameters {
  // The share of its time that a replica can be busy and still meet the target.
  double utilisation = 0.75;
  double start_seconds = 60;
  // On a replica of speed one.
  double seconds_per_request = 0.1;
  // By variant: what a replica carries, in relation to the others, and how many requests it runs at once.
  std::map<std::string, double> speeds;
  std::map<std::string, double> max_running;
};

struct Policy {
  Duration first_token_target = 2s;
  // How long a need must last before replicas are added, and be gone before they are removed.
  Duration up_delay = 0s;
  Duration down_delay = 5min;
  // How long it must be idle before it sleeps, if every variant may; empty for never.
  std::optional<Duration> idle_delay = 5min;
};

struct Decision {
  // For each variant: what to ask for, and how many the present load could not do without.
  Counts counts;
  Counts needed;
  // Empty while it is not known.
  std::optional<RoleLoad> load;
  // One word, and the arithmetic. Both are empty if the counts are as they were.
  std::string reason;
  std::string explanation;
};

class Scaler {
 public:
  explicit Scaler(LearnedParameters learned = {}) : learned_(std::move(learned)) {}

  // One of these two is called each second: with what the gateways saw, or where traffic passes them by, with only the
  // variants' engines. `is_complete` is false if a source is silent, so that the load may be higher than it seems.
  void observe(const Demand& demand, std::span<const Variant> variants, bool is_complete, TimePoint now);
  void observe_engines(std::span<const Variant> variants, bool is_complete, TimePoint now);
  // Requests are waiting, or an engine is at work.
  void note_activity(TimePoint now) { active_at_ = now; }
  // For the time between two observations, since a wake does not wait for the next.
  void note_queue(const Demand& demand);
  void note_start(Duration took, TimePoint now);

  Decision decide(std::span<const Variant> variants, const Policy& policy, TimePoint now);

  [[nodiscard]] const LearnedParameters& learned() const { return learned_; }

 private:
  struct Supply;
  struct Need;

  [[nodiscard]] double speed_of(const Variant& variant) const;
  [[nodiscard]] double concurrency_of(const Variant& variant) const;
  // `reported` is the highest limit that the router has found in its replicas; zero if it has found none.
  void learn_max_running(const Variant& variant, double reported);
  // Takes each variant's cost for the same work, where it is known, and returns that of a replica of speed one.
  std::optional<double> learn_speeds(std::span<const Variant> variants,
                                     const std::vector<std::optional<double>>& costs);
  [[nodiscard]] double load_by_token_gaps(const Demand& demand, Duration target);
  void note_role_load(const Demand& demand, const ReplicaDemand& example, std::optional<Duration> token_gap);
  void record(LoadSample sample, std::span<const Variant> variants, bool is_complete, TimePoint now);

  // The steps of `decide`, in order.
  [[nodiscard]] Supply supply_of(std::span<const Variant> variants) const;
  [[nodiscard]] Counts wake_size(const Supply& supply) const;
  void size_wake(Supply& supply);
  void size_reserve(const Policy& policy);
  [[nodiscard]] Need present_need(const Supply& supply, const Policy& policy, TimePoint now) const;
  [[nodiscard]] double need_at(double level, const Supply& supply, const Policy& policy) const;
  // Adds the present need to the windows, and fills in what they then say.
  Need stabilise(Need need, const Supply& supply, const Policy& policy, TimePoint now);
  [[nodiscard]] Counts indispensable(const Need& need, const Supply& supply) const;
  static std::string_view reason_for(const Counts& counts, const Counts& lean, bool saves, const Need& need,
                                     const Supply& supply);
  [[nodiscard]] std::string explain(std::string_view reason, const Need& need, const Supply& supply,
                                    const Policy& policy) const;

  LearnedParameters learned_;
  bool has_seen_start_ = false;
  LoadHistory history_;
  std::optional<RoleLoad> role_load_;
  // In seconds, when the replicas last had hardly a batch, and for how many seconds they have had none larger.
  double unloaded_token_gap_ = 0;
  int unloaded_seconds_ = 0;
  // How many replicas there were while the answers that now end were running.
  std::optional<double> replicas_behind_gaps_;
  BurstHistory bursts_;
  // The last second, until a decision has added it to the bursts.
  std::optional<LoadSample> new_sample_;
  // What is kept ready for them, in replicas of speed one.
  double reserve_ = 0;
  // The requests that wait in the gateways, and those of them that wait for the first replica of any variant.
  double waiting_ = 0;
  double held_ = 0;
  // By variant, what the wake in progress has asked for.
  std::map<std::string, int> wake_;
  // In words, for explanations.
  std::string inputs_ = "its traffic has yet to be measured";
  // Replicas that serve the model and are not this scaler's.
  double other_replicas_ = 0;
  // Whether the load has been known for the last few seconds.
  bool is_complete_ = false;
  int complete_seconds_ = 0;
  // Whether the first decision found it asleep, and the load is unknown only because so few seconds have passed.
  std::optional<bool> warms_up_from_sleep_;
  std::optional<TimePoint> active_at_;
  // Since when it could have slept, had it been idle: since it was first seen, a replica became ready, or a source
  // was silent.
  std::optional<TimePoint> watched_since_;
  SlidingWindow scale_up_window_;
  SlidingWindow scale_down_window_;
};

}  // namespace davit::scaling
