// The three things that usage is stored as. A gateway appends what it counts to a journal of its own, and now and then
// merges that into the totals of the day and into the spending of accounts.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "usage/spending.hpp"

namespace davit::usage {

// No team or key can have these names. The first has replicas' time that no request was charged, and the second what
// there was no room to keep apart.
inline constexpr std::string_view idle_name = "(idle)";
inline constexpr std::string_view other_name = "(other)";

// Each is empty if it is not known.
template <class Text>
struct Labels {
  Text ns;
  Text team;
  Text key;
  Text model;

  [[nodiscard]] auto tie() const { return std::array<std::string_view, 4>{key, model, team, ns}; }
  template <class Other>
  auto operator<=>(const Labels<Other>& other) const {
    return tie() <=> other.tie();
  }
  bool operator==(const Labels&) const = default;
};

using Rows = std::map<Labels<std::string>, Counts, std::less<>>;

struct Interval {
  WallTime from;
  WallTime to;
};

// What one gateway counted in a few seconds of one day. It never changes once it has a number.
struct Segment {
  std::uint64_t number = 0;
  Day day;
  // What a request is charged of a replica's time is also taken off that replica's idle row.
  Rows rows;
  // All that replicas ran during `interval`, as idle rows. Every gateway sees the same, so only time that no other
  // segment has covered counts.
  Rows running;
  Interval interval;
};

struct Journal {
  // Names one run of a gateway. Later runs sort later.
  std::string run;
  std::vector<Segment> segments;
};

// The number of the last segment that has been merged from each run, by which none is merged twice.
class Marks {
 public:
  // False if the segment has been merged before.
  bool advance(const std::string& run, const Segment& segment);

  std::map<std::string, std::uint64_t> by_run;
};

struct DayTotals {
  Marks marks;
  // In order, and apart.
  std::vector<Interval> covered;
  Rows rows;

  // False if that changed nothing.
  bool merge(const Journal& journal, Day day);
  // Merges the smaller rows into fewer. Keys are the first to lose their names, then teams, models and namespaces.
  void coarsen();
};

// Accounts are spread over this many records, by a hash of their names.
inline constexpr size_t spending_shards = 8;

struct SpendingShard {
  Marks marks;
  SpendingByAccount accounts;

  // False if that changed no account.
  bool merge(const Journal& journal, size_t shard);
  // Forgets the accounts that were used longest ago, those of signed-in callers first.
  void coarsen();
};

}  // namespace davit::usage
