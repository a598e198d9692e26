#include <unistd.h>

#include <algorithm>

#include "api/pod.hpp"
#include "base/encoding.hpp"
#include "cli/commands/commands.hpp"
#include "cli/support/output.hpp"
#include "cli/support/selection.hpp"

namespace davit::cli {
namespace {

constexpr Duration start_check_interval = 100ms;

// The init container that the pod is waiting for, or else its first container.
std::string busiest_container(const Json& pod) {
  const Json::array_t& statuses = list_at(pod, "status.initContainerStatuses");
  for (const Json& container : list_at(pod, "spec.initContainers")) {
    if (!flag_at(find_item(statuses, "name", text_at(container, "name")), "ready")) return text_at(container, "name");
  }
  return text_at(list_at(pod, "spec.containers").front(), "name");
}

// A pod in trouble is the likeliest reason for asking, and one that is leaving the least.
int interest_in(const Json& pod) {
  if (is_deleting(pod)) return 0;
  const auto obstacle = api::obstacle_of(pod);
  if (obstacle && obstacle->kind == api::Obstacle::Kind::unscheduled) return 1;
  return obstacle && obstacle->kind == api::Obstacle::Kind::failing ? 3 : 2;
}

struct Logs {
  Selection selection;
  std::string container;
  bool follow = false;
  bool previous = false;
  bool timestamps = false;
  std::int64_t tail = -1;
  Duration since{};

  [[nodiscard]] Result<> run() const {
    return selection.connection.with_client([this](const kube::Client& client) {
      const TimePoint patience = Clock::now() + (follow ? 1min : 0s);
      Result<> outcome = show(client);
      while (failed_with(outcome, Code::conflict) && Clock::now() < patience && sleep_for(start_check_interval, {})) {
        outcome = show(client);
      }
      return outcome;
    });
  }

  // A bare name is a pod's, or else an endpoint's. Code::conflict means that there is nothing to show yet.
  [[nodiscard]] Result<Json> find_pod(const kube::Client& client) const {
    Selection wanted = selection;
    if (wanted.words.size() == 1 && !wanted.words.front().contains('/')) {
      Result<Json> pod = client.get(kube::pods, {client.default_namespace(), wanted.words.front()});
      if (!failed_with(pod, Code::not_found)) return pod;
      wanted.words.insert(wanted.words.begin(), "iec");
    }
    const std::vector<Selected> selected = TRY(wanted.fetch(client));
    if (selected.size() != 1) return fail(Code::misuse, "name one pod, endpoint or Deployment");
    if (selected.front().kind->name == "Pod") return selected.front().object;
    const std::vector<Json> pods = TRY(pods_of(client, selected.front()));
    if (pods.empty()) {
      return fail(Code::conflict, "{} has no pods", name_of(selected.front().object))
          .next_step("`davit describe` says why");
    }
    return *std::ranges::max_element(pods, {}, interest_in);
  }

  [[nodiscard]] Result<> show(const kube::Client& client) const {
    const Json pod = TRY(find_pod(client));
    std::string parameters = fmt::format("container={}&follow={}&previous={}&timestamps={}",
                                         percent_encode(container.empty() ? busiest_container(pod) : container), follow,
                                         previous, timestamps);
    if (tail >= 0) parameters += fmt::format("&tailLines={}", tail);
    if (since > 0s) {
      parameters += fmt::format("&sinceSeconds={}", std::chrono::ceil<std::chrono::seconds>(since).count());
    }
    const bool is_terminal = ::isatty(STDOUT_FILENO) != 0;
    Result<> outcome = client.read_log(key_of(pod), parameters, [&](std::string_view text) {
      print(is_terminal ? printable(text) : std::string(text));
    });
    if (outcome || !outcome.error().message.contains("waiting to start")) return outcome;
    return fail(Code::conflict, "{}", outcome.error().message)
        .next_step("{}", api::obstacle_of(pod).value_or(api::Obstacle()).message);
  }
};

}  // namespace

void add_logs(Command& davit) {
  Command command =
      davit.add("logs", "Print the output of a pod, or of one of an endpoint's pods", "davit logs -f chat");
  auto& logs = command.runs<Logs>();
  command.option("WHAT", logs.selection.words, "POD, ENDPOINT or KIND/NAME").shown_as("").required();
  command.option("-c,--container", logs.container, "By default, the init container that is running, or else the engine")
      .shown_as("NAME");
  command.flag("-f,--follow", logs.follow, "Wait for the container to start, and go on printing until it ends");
  command.flag("-p,--previous", logs.previous, "Print the run before the last restart");
  command.flag("--timestamps", logs.timestamps, "Begin each line with its time");
  command.number("--tail", logs.tail, -1, INT32_MAX, "Only this many of the last lines");
  command.option("--since", logs.since, "Only lines newer than this");
  logs.selection.connection.add_options(command);
}

}  // namespace davit::cli
