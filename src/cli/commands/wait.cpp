#include <algorithm>

#include "cli/commands/commands.hpp"
#include "cli/support/await.hpp"
#include "cli/support/json_path.hpp"
#include "cli/support/output.hpp"

namespace davit::cli {
namespace {

// A status that speaks of an earlier spec says nothing about this one.
bool is_up_to_date(const Json& object) {
  const std::int64_t generation = integer_at(object, "metadata.generation");
  return integer_at(object, "status.observedGeneration", generation) >= generation;
}

bool has_condition(const Json& object, std::string_view argument) {
  const auto [type, status] = cut(argument, '=');
  // An Instance has a phase in their place.
  if (list_at(object, "status.conditions").empty()) {
    return status.empty() && equal_ignoring_case(text_at(object, "status.phase"), type);
  }
  return std::ranges::any_of(list_at(object, "status.conditions"), [&](const Json& condition) {
    return equal_ignoring_case(text_at(condition, "type"), type) &&
           equal_ignoring_case(text_at(condition, "status"), status.empty() ? "True" : status);
  });
}

Result<bool> has_value(const Json& object, std::string_view argument) {
  const size_t end =
      argument.starts_with('{') ? argument.rfind('}') + 1 : std::min(argument.rfind('='), argument.size());
  const std::string value = TRY(follow_json_path(object, argument.substr(0, end)));
  return end == argument.size() ? !value.empty() : value == argument.substr(end + 1);
}

struct Wait {
  Selection selection;
  std::string goal = "condition=Ready";
  Duration timeout = 30s;
  bool all = false;

  [[nodiscard]] Result<bool> is_met(const Json& object) const {
    const auto [type, argument] = cut(goal, '=');
    if (goal == "delete" || goal == "create") return object.is_null() == (goal == "delete");
    if (type == "condition") return is_up_to_date(object) && has_condition(object, argument);
    if (type == "jsonpath") return TRY(has_value(object, argument)) && is_up_to_date(object);
    return fail(Code::misuse, "cannot wait for \"{}\"", goal)
        .next_step("use condition=TYPE, jsonpath={{.PATH}}=VALUE, create or delete");
  }

  [[nodiscard]] Result<std::vector<Reference>> find_objects(const kube::Client& client) const {
    TRY(selection.require_names(client, all));
    if (goal == "create") return selection.references(client);
    Selection existing = selection;
    existing.ignore_missing = goal == "delete";
    const std::vector<Selected> selected = TRY(existing.fetch(client));
    if (selected.empty() && goal != "delete") return fail(Code::not_found, "no object matches");
    std::vector<Reference> references;
    for (const Selected& each : selected) references.push_back({each.kind, key_of(each.object)});
    return references;
  }

  [[nodiscard]] Result<> run() const {
    TRY(is_met(nullptr));
    const TimePoint deadline = Clock::now() + timeout;
    return selection.connection.with_client([&](const kube::Client& client) -> Result<> {
      const std::vector<Reference> objects = TRY(find_objects(client));
      for (const Reference& object : objects) {
        TRY(await_object(client, object, deadline, std::bind_front(&Wait::is_met, this)));
        print_line(display_name(*object.kind, object.key.name) + " condition met");
      }
      return {};
    });
  }
};

}  // namespace

void add_wait(Command& davit) {
  Command command = davit.add("wait", "Wait for objects to reach a state",
                              "davit wait iec chat --for condition=DeploymentComplete --timeout 10m");
  auto& wait = command.runs<Wait>();
  wait.selection.add_options(command);
  command.option("--for", wait.goal, "condition=TYPE[=False], jsonpath={.PATH}=VALUE, create or delete")
      .shown_as("GOAL");
  command.option("--timeout", wait.timeout, "How long to wait");
  command.flag("--all", wait.all, "Every object of the kind");
}

}  // namespace davit::cli
