// The order in which waiting requests are offered replicas: by priority, then fairly between teams, then the least work
// first, with time spent waiting counted against work.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/clock.hpp"

namespace davit::routing {

struct ActiveRequest;

class RequestQueue {
 public:
  struct Place {
    std::int64_t priority = 0;
    std::string team;
    TimePoint arrived;
    // The arrival, put off in proportion to the work. Whatever arrives after it goes behind, so a long prompt's wait
    // has a bound.
    TimePoint due;
    // Rises with each arrival.
    std::uint64_t number = 0;
    // What serving it counts against its team, in tokens.
    double cost = 0;
    // Whether its prompt is read elsewhere.
    bool is_prefilled = false;
  };
  enum class Outcome : std::uint8_t {
    served,
    // It stays in the queue, but those behind it take their turns as if it had been served.
    reserved,
    passed_over,
    stop,
  };

  void add(ActiveRequest& active, const Place& place);
  void remove(const Place& place);
  // For one that was served by another gateway. `overdue` is as for `serve`.
  void remove_served(const Place& place, TimePoint overdue);

  // Offers requests in order, and removes those that are served. One turn in eight goes to the longest wait, if it
  // began before `overdue`, so that the lowest priority is slowed and never stopped.
  void serve(TimePoint overdue, const std::function<Outcome(ActiveRequest&)>& try_dispatch);
  // Of some that wait, the newest of the team that has the most waiting, at the lowest priority.
  [[nodiscard]] ActiveRequest& first_to_shed(const std::vector<ActiveRequest*>& waiting) const;
  // By arrival.
  [[nodiscard]] std::vector<ActiveRequest*> requests() const;

  // The queue must not be empty.
  [[nodiscard]] std::int64_t lowest_priority() const { return bands_.rbegin()->first; }
  // Of all that wait.
  [[nodiscard]] double cost() const { return cost_; }
  // Of those that a new request with this priority and due time would go ahead of, were they all of its team.
  [[nodiscard]] double cost_behind(std::int64_t priority, TimePoint due) const;
  [[nodiscard]] bool has_prefilled() const { return prefilled_ > 0; }
  [[nodiscard]] size_t size() const { return by_arrival_.size(); }
  [[nodiscard]] bool empty() const { return by_arrival_.empty(); }

 private:
  struct Entry {
    ActiveRequest* active = nullptr;
    Place place;
  };
  struct Team {
    std::map<std::pair<TimePoint, std::uint64_t>, Entry*> waiting;
    // Tokens served, on its band's scale.
    double served = 0;
  };
  struct PriorityBand {
    std::map<std::string, Team> teams;
    // It follows what the waiting teams have been served. A team that begins to wait starts here, so it can neither
    // save up turns nor owe them, and a stream of new teams cannot keep an old one back.
    double level = 0;

    // `rivals` is how many teams wait, with this one.
    void charge(Team& team, double cost, size_t rivals);
  };

  static bool serve_band(PriorityBand& band, const std::function<Outcome(ActiveRequest&)>& try_dispatch,
                         std::vector<Entry*>& served);
  void count_turn(const Place& place, TimePoint overdue);

  std::map<std::uint64_t, Entry> by_arrival_;
  std::map<std::int64_t, PriorityBand, std::greater<>> bands_;
  double cost_ = 0;
  size_t prefilled_ = 0;
  size_t turns_since_overdue_ = 0;
};

}  // namespace davit::routing
