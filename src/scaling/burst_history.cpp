#include "scaling/burst_history.hpp"

#include <algorithm>

namespace davit::scaling {
namespace {

// Half of the share that may be late, since a replay knows of no cause but a lack of replicas.
constexpr double tolerated_in_replay = 0.025;
// The worst burst may never recur, so it counts for no more than this multiple of what the others need.
constexpr double worst_burst_factor = 2;
// The fewer bursts have been seen, the likelier the next is to exceed them all. What they need beyond the plan is
// raised by this over their number.
constexpr double margin_in_bursts = 2.5;
constexpr int bisections = 10;

// The requests that would have been late, in all and in the burst that had the most, and how many bursts had any.
struct Lateness {
  double total = 0;
  double worst_burst = 0;
  double bursts = 0;
};

// A queue of work that drains at the speed of the fleet. A burst lasts until the queue is empty.
Lateness replay(const std::deque<BurstHistory::Second>& seconds, double reserve, double target, size_t start_seconds) {
  Lateness late;
  double backlog = 0;
  double late_in_burst = 0;
  double longest_request = 0;
  for (size_t i = 0; i < seconds.size(); ++i) {
    const BurstHistory::Second& second = seconds[i];
    // What was planned is there a start later. For the time before that, the plan that looks back on it stands in.
    const size_t planned_at = i >= start_seconds ? i - start_seconds : std::min(start_seconds, seconds.size() - 1);
    const double supply = std::max({reserve, seconds[planned_at].planned, 1.0});
    backlog = std::max(0.0, backlog + second.load - supply);
    if (backlog == 0) late_in_burst = longest_request = 0;
    if (second.requests == 0 || second.load == 0) continue;

    // The request that each replica has begun does not wait, and more replicas would not make it shorter.
    longest_request = std::max(longest_request, second.load / second.requests);
    const double excess = backlog - (target + longest_request) * supply;
    if (excess <= 0) continue;
    const double requests = second.requests * std::min(1.0, excess / second.load);
    if (late_in_burst == 0) ++late.bursts;
    late_in_burst += requests;
    late.total += requests;
    late.worst_burst = std::max(late.worst_burst, late_in_burst);
  }
  return late;
}

// The least reserve that suffices, given that `enough` does.
double least_reserve(double enough, const auto& suffices) {
  double too_few = 0;
  for (int i = 0; i < bisections; ++i) {
    const double middle = (too_few + enough) / 2;
    (suffices(middle) ? enough : too_few) = middle;
  }
  return enough;
}

}  // namespace

void BurstHistory::add(const Second& second, Duration span) {
  seconds_.push_back(second);
  while (std::ssize(seconds_) > span / 1s) seconds_.pop_front();
}

double BurstHistory::reserve(Duration target, Duration start_time) const {
  double tolerated = 0;
  double highest = 0;
  double mean_planned = 0;
  for (const Second& second : seconds_) {
    tolerated += tolerated_in_replay * second.requests;
    highest = std::max(highest, second.load);
    mean_planned += second.planned / static_cast<double>(seconds_.size());
  }
  const auto late_with = [&](double reserve) {
    return replay(seconds_, reserve, to_seconds(target), static_cast<size_t>(start_time / 1s));
  };
  const auto serves_the_rest = [&](const Lateness& late) { return late.total - late.worst_burst <= tolerated; };
  const Lateness as_planned = late_with(0);
  if (serves_the_rest(as_planned)) return 0;

  const double for_all = least_reserve(highest, [&](double size) { return late_with(size).total <= tolerated; });
  const double for_the_rest = least_reserve(for_all, [&](double size) { return serves_the_rest(late_with(size)); });
  const double needed = std::min(for_all, worst_burst_factor * for_the_rest);
  return needed + std::max(0.0, needed - mean_planned) * margin_in_bursts / as_planned.bursts;
}

}  // namespace davit::scaling
