#include "routing/request_queue.hpp"

#include <algorithm>
#include <queue>
#include <ranges>

namespace davit::routing {
namespace {

constexpr size_t turns_per_overdue = 8;
// The very oldest may be waiting for a replica that is not the free one.
constexpr size_t overdue_tries = 8;

}  // namespace

void RequestQueue::add(ActiveRequest& active, const Place& place) {
  Entry& entry = by_arrival_[place.number] = {&active, place};
  PriorityBand& band = bands_[place.priority];
  Team& team = band.teams[place.team];
  if (team.waiting.empty()) team.served = std::max(team.served, band.level);
  team.waiting[{place.due, place.number}] = &entry;
}

void RequestQueue::remove(const Place& place) {
  const auto band = bands_.find(place.priority);
  auto& teams = band->second.teams;
  teams.at(place.team).waiting.erase({place.due, place.number});
  // A team that is ahead is remembered while others wait, or it could stay first by waiting one request at a time.
  std::erase_if(
      teams, [&](const auto& team) { return team.second.waiting.empty() && team.second.served <= band->second.level; });
  if (std::ranges::all_of(teams, [](const auto& team) { return team.second.waiting.empty(); })) bands_.erase(band);
  by_arrival_.erase(std::uint64_t{place.number});
}

void RequestQueue::serve(TimePoint overdue, const std::function<Outcome(ActiveRequest&)>& try_dispatch) {
  for (const auto& [number, entry] : by_arrival_ | std::views::take(overdue_tries)) {
    if (turns_since_overdue_ + 1 < turns_per_overdue || entry.place.arrived >= overdue) break;
    if (try_dispatch(*entry.active) != Outcome::served) continue;
    turns_since_overdue_ = 0;
    remove(entry.place);
    break;
  }
  std::vector<Entry*> served;
  for (auto& [priority, band] : bands_) {
    if (!serve_band(band, try_dispatch, served)) break;
  }
  turns_since_overdue_ += served.size();
  for (const Entry* entry : served) remove(entry->place);
}

// False if told to stop.
bool RequestQueue::serve_band(PriorityBand& band, const std::function<Outcome(ActiveRequest&)>& try_dispatch,
                              std::vector<Entry*>& served) {
  struct Cursor {
    Team* team;
    decltype(Team::waiting)::iterator next;

    bool operator>(const Cursor& other) const {
      return std::tie(team->served, next->first) > std::tie(other.team->served, other.next->first);
    }
  };
  std::priority_queue<Cursor, std::vector<Cursor>, std::greater<>> cursors;
  for (auto& [name, team] : band.teams) {
    if (!team.waiting.empty()) cursors.push({&team, team.waiting.begin()});
  }
  while (!cursors.empty()) {
    auto [team, next] = cursors.top();
    cursors.pop();
    Entry& entry = *next->second;
    const Outcome outcome = try_dispatch(*entry.active);
    if (outcome == Outcome::stop) return false;
    if (outcome == Outcome::served) {
      band.level = std::max(band.level, team->served) + entry.place.cost / static_cast<double>(cursors.size() + 1) / 2;
      team->served += entry.place.cost;
      served.push_back(&entry);
    }
    if (++next != team->waiting.end()) cursors.push({team, next});
  }
  return true;
}

ActiveRequest* RequestQueue::first_to_shed(const std::function<bool(const ActiveRequest&)>& may_shed) const {
  const auto rank = [this](const Place& place) {
    return std::tuple(-place.priority, bands_.at(place.priority).teams.at(place.team).waiting.size(), place.number);
  };
  const Entry* worst = nullptr;
  for (const auto& [number, entry] : by_arrival_) {
    if (may_shed(*entry.active) && (worst == nullptr || rank(entry.place) > rank(worst->place))) worst = &entry;
  }
  return worst == nullptr ? nullptr : worst->active;
}

std::vector<ActiveRequest*> RequestQueue::requests() const {
  std::vector<ActiveRequest*> all;
  all.reserve(size());
  for (const auto& [number, entry] : by_arrival_) all.push_back(entry.active);
  return all;
}

}  // namespace davit::routing
