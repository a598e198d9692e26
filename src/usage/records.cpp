#include "usage/records.hpp"

#include <numeric>

namespace davit::usage {
namespace {

constexpr size_t max_marks = 2000;

// Returns the part of `added` that was not covered before.
double cover(std::vector<Interval>& covered, Interval added) {
  const Duration length = added.to - added.from;
  if (length <= 0s) return 0;
  Duration overlap{};
  Interval joined = added;
  std::erase_if(covered, [&](const Interval& each) {
    if (each.to < added.from || each.from > added.to) return false;
    overlap += std::min(each.to, added.to) - std::max(each.from, added.from);
    joined = {std::min(joined.from, each.from), std::max(joined.to, each.to)};
    return true;
  });
  covered.insert(std::ranges::lower_bound(covered, joined.from, {}, &Interval::from), joined);
  return 1 - to_seconds(overlap) / to_seconds(length);
}

Labels<std::string> coarser(Labels<std::string> labels) {
  for (std::string* label : {&labels.key, &labels.team, &labels.model, &labels.ns}) {
    if (*label != idle_name && std::exchange(*label, other_name) != other_name) break;
  }
  return labels;
}

// The result is stored, so the function must never change.
size_t shard_of(std::string_view account) {
  return std::accumulate(account.begin(), account.end(), size_t{0},
                         [](size_t sum, unsigned char byte) { return sum + byte; }) %
         spending_shards;
}

// The quarter of a map's entries that rank lowest.
template <class Map>
std::vector<typename Map::iterator> lowest_quarter(Map& map, const auto& rank) {
  std::vector<typename Map::iterator> entries;
  for (auto entry = map.begin(); entry != map.end(); ++entry) entries.push_back(entry);
  std::ranges::sort(entries, {}, [&](const auto& entry) { return rank(entry->first, entry->second); });
  entries.resize((entries.size() + 3) / 4);
  return entries;
}

}  // namespace

bool Marks::advance(const std::string& run, const Segment& segment) {
  std::uint64_t& mark = by_run[run];
  if (segment.number <= mark) return false;
  mark = segment.number;
  if (by_run.size() > max_marks) by_run.erase(std::next(by_run.begin(), by_run.begin()->first == run ? 1 : 0));
  return true;
}

bool DayTotals::merge(const Journal& journal, Day day) {
  bool has_changed = false;
  for (const Segment& segment : journal.segments) {
    if (segment.day != day || !marks.advance(journal.run, segment)) continue;
    has_changed = true;
    for (const auto& [labels, counts] : segment.rows) rows[labels] += counts;
    const double part = segment.running.empty() ? 0 : cover(covered, segment.interval);
    for (const auto& [labels, counts] : segment.running) {
      rows[labels] += {.gpu_seconds = part * counts.gpu_seconds, .cost = part * counts.cost};
    }
  }
  return has_changed;
}

void DayTotals::coarsen() {
  const auto rank = [](const Labels<std::string>& labels, const Counts& counts) {
    const auto is_named = [](std::string_view label) { return label != other_name && label != idle_name; };
    return std::pair(-std::ranges::count_if(labels.tie(), is_named), counts.tokens());
  };
  Rows merged;
  for (const auto& row : lowest_quarter(rows, rank)) {
    merged[coarser(row->first)] += row->second;
    rows.erase(row);
  }
  for (const auto& [labels, counts] : merged) rows[labels] += counts;
}

bool SpendingShard::merge(const Journal& journal, size_t shard) {
  bool has_changed = false;
  for (const Segment& segment : journal.segments) {
    if (!marks.advance(journal.run, segment)) continue;
    const WallTime at = std::clamp<WallTime>(segment.interval.to, segment.day, segment.day + 24h - 1s);
    for (const auto& [labels, counts] : segment.rows) {
      if (labels.key.empty() || labels.key == idle_name) continue;
      for (const std::string& account : {labels.key, team_account(labels.team)}) {
        if (shard_of(account) != shard) continue;
        accounts[account].add(counts, at);
        has_changed = true;
      }
    }
  }
  return has_changed;
}

void SpendingShard::coarsen() {
  const auto is_signed_in = [](const auto& entry) { return entry.first.contains(':'); };
  const bool spares_keys = std::ranges::any_of(accounts, is_signed_in);
  const auto rank = [](const std::string& account, const Spending& spending) {
    return std::pair(!account.contains(':'), spending.last_used);
  };
  for (const auto& account : lowest_quarter(accounts, rank)) {
    if (!spares_keys || is_signed_in(*account)) accounts.erase(account);
  }
}

}  // namespace davit::usage
