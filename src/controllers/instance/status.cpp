#include "controllers/instance/status.hpp"

#include <algorithm>

#include "api/pod.hpp"
#include "controllers/instance/render.hpp"

namespace davit::controllers::instance {
namespace {

using Phase = std::pair<std::string_view, std::string>;

Phase phase_of_pod(const Json& pod) {
  if (is_deleting(pod) || api::has_ended(pod)) {
    return {"Starting", "its last pod is being replaced. " + text_at(pod, "status.message")};
  }
  const std::optional<api::Obstacle> obstacle = api::obstacle_of(pod);
  if (!obstacle) return {"Ready", ""};
  if (obstacle->kind == api::Obstacle::Kind::unscheduled) return {"Pending", obstacle->message};
  if (!condition_holds(pod, "PodScheduled")) return {"Scheduling", ""};
  const bool is_failing = obstacle->kind == api::Obstacle::Kind::failing;
  if (!condition_holds(pod, "Initialized")) {
    return {is_failing ? "InitializeFailed" : "Initializing",
            is_failing || obstacle->reason == "Initializing" ? obstacle->message : ""};
  }
  return is_failing ? Phase("NotReady", obstacle->message) : Phase("Starting", "");
}

Phase phase_of(const Json& instance, const StatusInputs& inputs) {
  if (is_deleting(instance)) return {"Deleting", ""};
  if (flag_at(instance, "spec.stop")) {
    return {inputs.pod.is_null() ? "Stopped" : "Stopping", inputs.obstacle.value_or(Error()).text()};
  }
  if (!inputs.pod.is_null()) return phase_of_pod(inputs.pod);
  if (!inputs.obstacle) return {"Starting", ""};
  return {inputs.obstacle->code == Code::conflict ? "Starting" : "Refused", inputs.obstacle->text()};
}

Strings host_addresses(const Json& node) {
  Strings found;
  for (const char* type : {"ExternalIP", "InternalIP"}) {
    for (const Json& address : list_at(node, "status.addresses")) {
      if (text_at(address, "type") == type) found.push_back(text_at(address, "address"));
    }
  }
  return found;
}

Strings access_addresses(const StatusInputs& inputs, const Strings& hosts) {
  if (!inputs.static_address.empty()) return {inputs.static_address};
  if (hosts.empty()) return {};
  std::string address = hosts.front();
  if (inputs.wildcard_domain.empty()) return {address};
  std::ranges::replace_if(address, [](char c) { return c == '.' || c == ':'; }, '-');
  return {address + '.' + inputs.wildcard_domain};
}

// HAMi notes "UUID,VENDOR,MEBIBYTES,CORES:" for each card. NVIDIA's own plugin tells nobody which card it gave.
Json allocations(const StatusInputs& inputs) {
  constexpr int exclusive = 1;
  constexpr int sliced = 3;
  const Json noted = parse_json(annotation_of(inputs.pod, "device.gpustack.ai/accelerator.allocated")).value_or(Json());
  if (const Json::array_t& groups = list_at(noted, noted.is_array() ? "" : "groups"); !groups.empty()) return groups;
  const Hardware hardware = read_hardware(inputs.node);
  const auto is_device = [](const auto& limit) { return limit.first.contains('/'); };
  if (hardware.group.empty() ||
      std::ranges::none_of(members_at(list_at(inputs.pod, "spec.containers").front(), "resources.limits"), is_device)) {
    return nullptr;
  }

  Json group{{"id", cut(hardware.group, '-').second}, {"manufacturer", hardware.manufacturer}};
  for (const std::string_view card : split(annotation_of(inputs.pod, "hami.io/vgpu-devices-allocated"), ':')) {
    const std::vector<std::string_view> fields = split(card.substr(card.rfind(';') + 1), ',');
    if (fields.size() < 4) continue;
    const std::int64_t memory = parse_number<std::int32_t>(fields[2]).value_or(0);
    Json entry{{"id", fields[0]},
               {"mode", fields[3] == "100" && memory >= hardware.card_mebibytes ? exclusive : sliced}};
    if (hardware.card_mebibytes > 0) entry["allocated"] = memory * units_per_card / hardware.card_mebibytes;
    group["accelerators"].push_back(std::move(entry));
  }
  return Json::array({group});
}

}  // namespace

Json render_status(const Json& instance, const StatusInputs& inputs) {
  const auto [phase, message] = phase_of(instance, inputs);
  Json status{{"phase", phase}};
  set_unless_empty(status, "phaseMessage",
                   trim(message.empty() || inputs.note.empty() ? message + inputs.note : message + "; " + inputs.note));
  if (inputs.pod.is_null() || inputs.node.is_null() || !condition_holds(inputs.pod, "PodScheduled")) {
    return status;
  }

  const Strings hosts = host_addresses(inputs.node);
  status["nodeName"] = name_of(inputs.node);
  for (const std::string& host : hosts) status["hostIPs"].push_back({{"ip", host}});
  set_unless_empty(status, "accessAddresses", access_addresses(inputs, hosts));
  set_unless_empty(status, "podIPs", at(inputs.pod, "status.podIPs"));
  set_unless_empty(status, "allocations", allocations(inputs));
  for (Json port : ports_of(instance)) {
    for (const Json& given : list_at(inputs.service, "spec.ports")) {
      if (at(given, "port") == at(port, "port") && at(given, "protocol") == at(port, "protocol")) {
        set_unless_empty(port, "nodePort", at(given, "nodePort"));
      }
    }
    status["ports"].push_back(std::move(port));
  }
  return status;
}

}  // namespace davit::controllers::instance
