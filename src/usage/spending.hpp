// What one key or team has used in each period that a budget can cover.
#pragma once

#include <map>

#include "usage/counts.hpp"

namespace davit::usage {

enum class Period : std::uint8_t { day, month, total };

struct Spending {
  // Its day and month are those that the first two counts are for.
  WallTime last_used;
  Counts day;
  Counts month;
  Counts total;

  // Of the period that holds `now`. A clock that is behind another gateway's sees the later period.
  [[nodiscard]] Counts in(Period period, WallTime now) const {
    if (period == Period::total) return total;
    if (day_of(now) <= last_used) return period == Period::day ? day : month;
    return period == Period::month && month_of(day_of(now)) <= last_used ? month : Counts();
  }

  void add(const Counts& counts, WallTime at) { merge({at, counts, counts, counts}, &Counts::operator+=); }
  void raise_to(const Spending& other) { merge(other, &Counts::raise_to); }

 private:
  void merge(const Spending& other, Counts& (Counts::*combine)(const Counts&)) {
    const WallTime latest = std::max(last_used, other.last_used);
    *this = {latest, in(Period::day, latest), in(Period::month, latest), total};
    (day.*combine)(other.in(Period::day, latest));
    (month.*combine)(other.in(Period::month, latest));
    (total.*combine)(other.total);
  }
};

// An account is a key's id, a signed-in caller's, or a team's name after this.
inline constexpr std::string_view team_account_prefix = "team/";

inline std::string team_account(std::string_view team) { return std::string(team_account_prefix).append(team); }

using SpendingByAccount = std::map<std::string, Spending, std::less<>>;

}  // namespace davit::usage
