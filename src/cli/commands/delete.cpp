#include "cli/commands/commands.hpp"
#include "cli/support/await.hpp"
#include "cli/support/output.hpp"

namespace davit::cli {
namespace {

struct Delete {
  Selection selection;
  bool all = false;
  bool wait = true;
  Duration timeout = 15min;
  std::int64_t grace_seconds = -1;
  // In the foreground an endpoint stays, with a state that says so, until its replicas have drained.
  std::string cascade = "foreground";

  [[nodiscard]] Result<> run() const {
    return selection.connection.with_client([this](const kube::Client& client) -> Result<> {
      TRY(selection.require_names(client, all));
      const std::vector<Selected> selected = TRY(selection.fetch(client));
      for (const Selected& each : selected) {
        kube::DeleteOptions options{.propagation = cascade, .uid = uid_of(each.object)};
        options.propagation.front() = static_cast<char>(std::toupper(cascade.front()));
        if (grace_seconds >= 0) options.grace_seconds = grace_seconds;
        TRY(kube::ignore_missing(client.remove(resource_of(client, *each.kind), key_of(each.object), options)));
        print_line(display_name(*each.kind, name_of(each.object)) + " deleted");
      }
      const TimePoint deadline = Clock::now() + timeout;
      for (const Selected& each : selected) {
        const auto is_gone = [&](const Json& object) { return uid_of(object) != uid_of(each.object); };
        if (wait) TRY(await_object(client, {each.kind, key_of(each.object)}, deadline, is_gone));
      }
      return {};
    });
  }
};

}  // namespace

void add_delete(Command& davit) {
  Command command = davit.add("delete", "Remove objects, and wait until they are gone", "davit delete iec chat");
  auto& arguments = command.runs<Delete>();
  arguments.selection.add_options(command);
  command.flag("--all", arguments.all, "Every object of the kind");
  command.flag("--ignore-not-found", arguments.selection.ignore_missing, "Pass over names that do not exist");
  command.flag("--wait", arguments.wait, "With --wait=false, return at once");
  command.option("--timeout", arguments.timeout, "How long to wait");
  command.number("--grace-period", arguments.grace_seconds, -1, INT32_MAX,
                 "Seconds that a pod gets to stop; -1 is its own setting");
  command.option("--cascade", arguments.cascade, "What becomes of the objects that it owns")
      .one_of({"foreground", "background", "orphan"});
}

}  // namespace davit::cli
