#include "cli/commands/commands.hpp"
#include "cli/support/key_location.hpp"
#include "cli/support/limit_options.hpp"
#include "cli/support/output.hpp"
#include "usage/journal.hpp"

namespace davit::cli {
namespace {

using gateway::Team;

struct SetTeam {
  KeyLocation place;
  std::string name;
  LimitOptions limits;

  [[nodiscard]] Result<> run() const {
    TRY(gateway::check_team_name(name));
    return place.with_stores([this](const KeyLocation::Stores& stores) -> Result<> {
      TRY(stores.keys.edit_team(name, [this](Team& team) { return limits.apply_to(team.limits); }));
      print_line(fmt::format("team {} set", name));
      return {};
    });
  }
};

struct ListTeams {
  KeyLocation place;
  std::string format;

  [[nodiscard]] Result<> run() const {
    return place.with_stores([this](const KeyLocation::Stores& stores) -> Result<> {
      std::vector<Team> teams = TRY(stores.keys.list_teams());
      std::ranges::sort(teams, {}, &Team::name);
      usage::SpendingByAccount spending = TRY(usage::read_spending(stores.usage, warn_of_damage));
      std::vector<Strings> rows{limit_headings};
      rows.front().insert(rows.front().begin(), "NAME");
      Json shown = Json::array();
      for (const Team& team : teams) {
        Strings& row = rows.emplace_back(limit_cells(team.limits, spending[usage::team_account(team.name)]));
        row.insert(row.begin(), team.name);
        shown.push_back(gateway::write_team(team));
      }
      print(format.empty() ? format_table(rows) : format_object(shown, format));
      return {};
    });
  }
};

struct DeleteTeam {
  KeyLocation place;
  std::string name;

  [[nodiscard]] Result<> run() const {
    TRY(place.with_stores([this](const KeyLocation::Stores& stores) { return stores.keys.remove_team(name); }));
    print_line(fmt::format("team {} has no limits now", name));
    return {};
  }
};

}  // namespace

void add_teams(Command& davit) {
  Command teams = davit.add("teams", "Set limits and budgets for all of a team's callers together");

  Command command = teams.add("set", "Give a team limits, or change them",
                              "davit teams set search --budget 500usd/month --requests-per-minute 6000");
  auto& set = command.runs<SetTeam>();
  command.option("NAME", set.name, "The team").shown_as("").required();
  set.limits.add_options(command);
  set.place.add_options(command);

  command = teams.add("list", "Show the teams that have limits", "davit teams list");
  auto& list = command.runs<ListTeams>();
  command.option("-o,--output", list.format, "The format").one_of({"json", "yaml"});
  list.place.add_options(command);

  command = teams.add("delete", "Remove a team's limits; its keys and its usage stay", "davit teams delete search");
  auto& remove = command.runs<DeleteTeam>();
  command.option("NAME", remove.name, "The team").shown_as("").required();
  remove.place.add_options(command);
}

}  // namespace davit::cli
