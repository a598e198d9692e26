#include "standalone/server/pod_logs.hpp"

#include <algorithm>

#include "standalone/pods/log_file.hpp"

namespace davit::standalone {
namespace {

constexpr Duration follow_interval = 100ms;

Result<std::string> choose_container(const Json& pod, std::string_view wanted) {
  Strings names;
  for (const char* group : {"spec.containers", "spec.initContainers"}) {
    for (const Json& container : list_at(pod, group)) names.push_back(text_at(container, "name"));
  }
  if (wanted.empty()) return names.front();
  if (std::ranges::count(names, wanted) > 0) return std::string(wanted);
  return fail(Code::invalid, "the pod {} has no container \"{}\"", name_of(pod), wanted)
      .next_step("choose one of {}", join(names, ", "));
}

const Json& container_status(const Json& pod, const std::string& name) {
  const Json& main = find_item(list_at(pod, "status.containerStatuses"), "name", name);
  return main.is_null() ? find_item(list_at(pod, "status.initContainerStatuses"), "name", name) : main;
}

// Stamps sort as text, so the earliest wanted is one too.
std::string earliest_stamp(const http::Incoming& request) {
  if (const auto seconds = parse_number<int>(request.parameter("sinceSeconds"))) {
    return format_precise_time(WallClock::now() - *seconds * 1s);
  }
  return format_precise_time(parse_time(request.parameter("sinceTime")).value_or(WallTime()));
}

}  // namespace

Result<> send_log(const Registry& registry, const Folders& folders, const Call& call, http::Responder& responder) {
  const http::Incoming& request = call.request;
  const Json pod = TRY(registry.get(call.target));
  const std::string container = TRY(choose_container(pod, request.parameter("container")));
  const bool previous = call.flag("previous");
  const fs::path path = folders.log(uid_of(pod), container, previous);
  if (!path_exists(path)) {
    if (previous) {
      return fail(Code::invalid, "the container \"{}\" in {} has had no earlier run", container, name_of(pod));
    }
    return fail(Code::invalid, "the container \"{}\" in {} is waiting to start", container, name_of(pod));
  }

  const std::string earliest = earliest_stamp(request);
  size_t bytes_left = parse_number<size_t>(request.parameter("limitBytes")).value_or(SIZE_MAX);
  const auto send = [&](std::string_view stamped_lines) {
    std::string text = call.flag("timestamps") ? std::string(lines_since(stamped_lines, earliest))
                                               : without_stamps(lines_since(stamped_lines, earliest));
    text.resize(std::min(text.size(), bytes_left));
    bytes_left -= text.size();
    return responder.write(text) && bytes_left > 0;
  };
  const auto is_same_run = [&] {
    const Json now = registry.get(call.target).value_or(Json());
    const Json& status = container_status(now, container);
    return uid_of(now) == uid_of(pod) && at(status, "state.running").is_object() &&
           at(status, "restartCount") == at(container_status(pod, container), "restartCount");
  };

  LogReader reader(path);
  responder.begin("text/plain");
  bool going = send(last_lines(reader.read(), parse_number<size_t>(request.parameter("tailLines")).value_or(SIZE_MAX)));
  while (going && call.flag("follow") && !previous && !responder.caller_leaves_within(follow_interval)) {
    // Asked before reading, so that the last lines of a run are not missed.
    going = is_same_run();
    going = send(reader.read()) && going;
  }
  return {};
}

}  // namespace davit::standalone
