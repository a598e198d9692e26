#include <unistd.h>

#include <algorithm>

#include "api/group.hpp"
#include "base/encoding.hpp"
#include "cli/commands/commands.hpp"
#include "cli/support/output.hpp"
#include "cli/support/selection.hpp"

namespace davit::cli {
namespace {

constexpr Duration start_check_interval = 100ms;

// The init container that the pod is waiting for, or else its first container.
std::string busiest_container(const api::Pod& pod) {
  for (const api::Container& container : pod.spec.init_containers) {
    const api::ContainerStatus* status = api::find_container(pod.status.init_container_statuses, container.name);
    if (status == nullptr || !status->ready) return container.name;
  }
  return pod.spec.containers.front().name;
}

// A pod in trouble is the likeliest reason for asking, and one that is leaving the least.
int log_priority(const api::Pod& pod) {
  if (pod.metadata.is_deleting()) return 0;
  const auto not_ready = api::why_not_ready(pod);
  if (not_ready && not_ready->kind == api::NotReadyReason::Kind::unscheduled) return 1;
  return not_ready && not_ready->kind == api::NotReadyReason::Kind::failing ? 3 : 2;
}

// Code::conflict means that it does not exist yet.
Result<api::Pod> pod_of_rank(const kube::Client& client, const api::Pod& leader, std::int64_t rank) {
  const std::string& name = leader.metadata.key.name;
  if (rank == 0) return leader;
  if (api::is_group_worker(leader.metadata)) {
    return fail(Code::misuse, "{} is a worker", name).next_step("leave out --rank");
  }
  if (const std::int64_t size = api::group_size_of(leader.metadata); rank >= size) {
    return fail(Code::misuse, "the highest rank in the replica {} is {}", name, size - 1);
  }
  for (const Json& worker : TRY(workers_of(client, leader.metadata))) {
    if (label_of(worker, api::group_rank_label) == std::to_string(rank)) return api::Pod::read(worker);
  }
  return fail(Code::conflict, "the replica {} has no pod of rank {} yet", name, rank)
      .next_step("`davit describe` says why");
}

struct Logs {
  Selection selection;
  std::string role;
  std::int64_t rank = 0;
  std::string container;
  bool follow = false;
  bool previous = false;
  bool timestamps = false;
  std::int64_t tail = -1;
  Duration since{};

  [[nodiscard]] Result<> run() const {
    return selection.connection.with_client([this](const kube::Client& client) {
      const TimePoint deadline = Clock::now() + (follow ? 1min : 0s);
      Result<> outcome = show(client);
      while (failed_with(outcome, Code::conflict) && Clock::now() < deadline && sleep_for(start_check_interval, {})) {
        outcome = show(client);
      }
      return outcome;
    });
  }

  // A bare name is a pod's, or else an endpoint's. Code::conflict means that there is nothing to show yet.
  [[nodiscard]] Result<api::Pod> find_pod(const kube::Client& client) const {
    Selection wanted = selection;
    if (wanted.words.size() == 1 && !wanted.words.front().contains('/')) {
      const Result<Json> pod = client.get(kube::pods, {client.default_namespace(), wanted.words.front()});
      if (!failed_with(pod, Code::not_found)) return api::Pod::read(TRY(pod));
      wanted.words.insert(wanted.words.begin(), "iec");
    }
    const std::vector<Selected> selected = TRY(wanted.fetch(client));
    if (selected.size() != 1) return fail(Code::misuse, "name one pod, endpoint or Deployment");
    if (selected.front().kind->name == "Pod") return api::Pod::read(selected.front().object);
    std::vector<api::Pod> pods;
    std::ranges::transform(TRY(pods_of(client, selected.front())), std::back_inserter(pods), api::Pod::read);
    if (!role.empty()) {
      std::erase_if(pods, [&](const api::Pod& pod) { return pod.metadata.label(api::role_label) != role; });
    }
    if (pods.empty()) {
      return fail(Code::conflict, "{} has no {}pods", name_of(selected.front().object), role.empty() ? "" : role + ' ')
          .next_step("`davit describe` says why");
    }
    return *std::ranges::max_element(pods, {}, log_priority);
  }

  [[nodiscard]] Result<> show(const kube::Client& client) const {
    const api::Pod pod = TRY(pod_of_rank(client, TRY(find_pod(client)), rank));
    std::string parameters = fmt::format("container={}&follow={}&previous={}&timestamps={}",
                                         percent_encode(container.empty() ? busiest_container(pod) : container), follow,
                                         previous, timestamps);
    if (tail >= 0) parameters += fmt::format("&tailLines={}", tail);
    if (since > 0s) {
      parameters += fmt::format("&sinceSeconds={}", std::chrono::ceil<std::chrono::seconds>(since).count());
    }
    const bool is_terminal = ::isatty(STDOUT_FILENO) != 0;
    Result<> outcome = client.read_log(pod.metadata.key, parameters, [&](std::string_view text) {
      print(is_terminal ? printable(text) : std::string(text));
    });
    if (outcome || !outcome.error().message.contains("waiting to start")) return outcome;
    return fail(Code::conflict, "{}", outcome.error().message)
        .next_step("{}", api::why_not_ready(pod).value_or(api::NotReadyReason()).message);
  }
};

}  // namespace

void add_logs(Command& davit) {
  Command command =
      davit.add("logs", "Print the output of a pod, or of one of an endpoint's pods", "davit logs -f chat");
  auto& logs = command.runs<Logs>();
  command.option("WHAT", logs.selection.words, "POD, ENDPOINT or KIND/NAME").shown_as("").required();
  command.option("--role", logs.role, "Choose among the pods of this role").one_of({"prefill", "decode"});
  command.number("--rank", logs.rank, 0, api::max_group_size - 1,
                 "Of a replica on several nodes, which pod; 0 is its leader");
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
