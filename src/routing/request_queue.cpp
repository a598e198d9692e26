#include "routing/request_queue.hpp"

#include <algorithm>
#include <queue>
#include <ranges>

#include "routing/active_request.hpp"

namespace davit::routing {
namespace {

constexpr size_t turns_per_overdue = 8;
// The very oldest may be waiting for a replica that is not the free one.
constexpr size_t overdue_tries = 8;

}  // namespace

void RequestQueue::add(ActiveRequest& active, const Place& place) {
  cost_ += place.cost;
  prefilled_ += place.is_prefilled ? 1 : 0;
  Entry& entry = by_arrival_[place.number] = {&active, place};
  PriorityBand& band = bands_[place.priority];
  Team& team = band.teams[place.team];
  if (team.waiting.empty()) team.served = std::max(team.served, band.level);
  team.waiting[{place.due, place.number}] = &entry;
}

void RequestQueue::remove(const Place& place) {
  cost_ = size() == 1 ? 0 : cost_ - place.cost;
  prefilled_ -= place.is_prefilled ? 1 : 0;
  const auto band = bands_.find(place.priority);
  auto& teams = band->second.teams;
  teams.at(place.team).waiting.erase({place.due, place.number});
  // A team that is ahead is remembered while others wait, or it could stay first by waiting one request at a time.
  std::erase_if(
      teams, [&](const auto& team) { return team.second.waiting.empty() && team.second.served <= band->second.level; });
  if (std::ranges::all_of(teams, [](const auto& team) { return team.second.waiting.empty(); })) bands_.erase(band);
  by_arrival_.erase(std::uint64_t{place.number});
}

void RequestQueue::remove_served(const Place& place, TimePoint overdue) {
  PriorityBand& band = bands_.at(place.priority);
  const auto rivals = std::ranges::count_if(band.teams, [](const auto& team) { return !team.second.waiting.empty(); });
  band.charge(band.teams.at(place.team), place.cost, rivals);
  count_turn(place, overdue);
  remove(place);
}

double RequestQueue::cost_behind(std::int64_t priority, TimePoint due) const {
  double cost = 0;
  for (const Entry& entry : by_arrival_ | std::views::values) {
    const Place& other = entry.place;
    if (other.priority == priority ? other.due > due : other.priority < priority) cost += other.cost;
  }
  return cost;
}

// Every gateway counts alike, whichever of them served it and for what reason.
void RequestQueue::count_turn(const Place& place, TimePoint overdue) {
  const bool was_longest_wait = place.number == by_arrival_.begin()->first && place.arrived < overdue;
  turns_since_overdue_ = was_longest_wait ? 0 : turns_since_overdue_ + 1;
}

void RequestQueue::serve(TimePoint overdue, const std::function<Outcome(ActiveRequest&)>& try_dispatch) {
  const ActiveRequest* reserved = nullptr;
  for (const auto& [number, entry] : by_arrival_ | std::views::take(overdue_tries)) {
    if (turns_since_overdue_ + 1 < turns_per_overdue || entry.place.arrived >= overdue) break;
    const Outcome outcome = try_dispatch(*entry.active);
    if (outcome == Outcome::reserved) {
      reserved = entry.active;
      break;
    }
    if (outcome != Outcome::served) continue;
    turns_since_overdue_ = 0;
    remove(entry.place);
    break;
  }
  const auto try_others = [&](ActiveRequest& active) {
    return &active == reserved ? Outcome::passed_over : try_dispatch(active);
  };
  std::vector<Entry*> served;
  for (auto& [priority, band] : bands_) {
    if (!serve_band(band, try_others, served)) break;
  }
  for (const Entry* entry : served) {
    count_turn(entry->place, overdue);
    remove(entry->place);
  }
}

// False if told to stop.
bool RequestQueue::serve_band(PriorityBand& band, const std::function<Outcome(ActiveRequest&)>& try_dispatch,
                              std::vector<Entry*>& served) {
  struct Cursor {
    Team* team;
    decltype(Team::waiting)::iterator next;
    double reserved = 0;

    bool operator>(const Cursor& other) const {
      return std::pair(team->served + reserved, next->first) >
             std::pair(other.team->served + other.reserved, other.next->first);
    }
  };
  std::priority_queue<Cursor, std::vector<Cursor>, std::greater<>> cursors;
  for (auto& [name, team] : band.teams) {
    if (!team.waiting.empty()) cursors.push({&team, team.waiting.begin()});
  }
  while (!cursors.empty()) {
    auto [team, next, reserved] = cursors.top();
    cursors.pop();
    Entry& entry = *next->second;
    const Outcome outcome = try_dispatch(*entry.active);
    if (outcome == Outcome::stop) return false;
    if (outcome == Outcome::reserved) reserved += entry.place.cost;
    if (outcome == Outcome::served) {
      band.charge(*team, entry.place.cost, cursors.size() + 1);
      served.push_back(&entry);
    }
    if (++next != team->waiting.end()) cursors.push({team, next, reserved});
  }
  return true;
}

void RequestQueue::PriorityBand::charge(Team& team, double cost, size_t rivals) {
  level = std::max(level, team.served) + cost / static_cast<double>(rivals) / 2;
  team.served += cost;
}

ActiveRequest& RequestQueue::first_to_shed(const std::vector<ActiveRequest*>& waiting) const {
  return *std::ranges::max(waiting, {}, [this](const ActiveRequest* active) {
    const Place& place = *active->place;
    const size_t of_team = bands_.at(place.priority).teams.at(place.team).waiting.size();
    return std::tuple(-place.priority, of_team, active->stamp, place.number);
  });
}

std::vector<ActiveRequest*> RequestQueue::requests() const {
  std::vector<ActiveRequest*> all;
  all.reserve(size());
  for (const auto& [number, entry] : by_arrival_) all.push_back(entry.active);
  return all;
}

}  // namespace davit::routing
