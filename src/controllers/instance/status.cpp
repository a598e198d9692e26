#include "controllers/instance/status.hpp"

#include <algorithm>

#include "controllers/instance/render.hpp"

namespace davit::controllers::instance {
namespace {

using Phase = std::pair<std::string_view, std::string>;

Phase phase_of_pod(const api::Pod& pod) {
  if (pod.metadata.is_deleting() || api::has_ended(pod)) {
    return {"Starting", "its last pod is being replaced. " + pod.status.message};
  }
  const std::optional<api::NotReadyReason> not_ready = api::why_not_ready(pod);
  if (!not_ready) return {"Ready", ""};
  if (not_ready->kind == api::NotReadyReason::Kind::unscheduled) return {"Pending", not_ready->message};
  if (!pod.status.conditions.is_true("PodScheduled")) return {"Scheduling", ""};
  const bool is_failing = not_ready->kind == api::NotReadyReason::Kind::failing;
  if (!pod.status.conditions.is_true("Initialized")) {
    return {is_failing ? "InitializeFailed" : "Initializing",
            is_failing || not_ready->reason == "Initializing" ? not_ready->message : ""};
  }
  return is_failing ? Phase("NotReady", not_ready->message) : Phase("Starting", "");
}

Phase phase_of(const api::Instance& instance, const StatusInputs& inputs) {
  if (instance.metadata.is_deleting()) return {"Deleting", ""};
  if (instance.spec.stop) {
    return {inputs.pod ? "Stopping" : "Stopped", inputs.not_ready.value_or(Error()).text()};
  }
  if (inputs.pod) return phase_of_pod(*inputs.pod);
  if (!inputs.not_ready) return {"Starting", ""};
  return {inputs.not_ready->code == Code::conflict ? "Starting" : "Refused", inputs.not_ready->text()};
}

Strings host_addresses(const api::Node& node) {
  Strings found;
  for (const char* type : {"ExternalIP", "InternalIP"}) {
    for (const api::Node::Address& address : node.status.addresses) {
      if (address.type == type) found.push_back(address.address);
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
  const Json noted =
      parse_json(inputs.pod->metadata.annotation("device.gpustack.ai/accelerator.allocated")).value_or(Json());
  if (const Json::array_t& groups = list_at(noted, noted.is_array() ? "" : "groups"); !groups.empty()) return groups;
  const Hardware hardware = read_hardware(*inputs.node);
  const auto is_device = [](const auto& limit) { return limit.first.contains('/'); };
  if (hardware.group.empty() || std::ranges::none_of(inputs.pod->spec.containers.front().limits, is_device)) {
    return nullptr;
  }

  Json group{{"id", cut(hardware.group, '-').second}, {"manufacturer", hardware.manufacturer}};
  for (const std::string_view card : split(inputs.pod->metadata.annotation("hami.io/vgpu-devices-allocated"), ':')) {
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

Json render_port(const api::InstancePort& port, const Json& service) {
  Json entry{{"port", port.port}, {"protocol", port.protocol}};
  if (port.name) entry["name"] = *port.name;
  for (const Json& given : list_at(service, "spec.ports")) {
    if (integer_at(given, "port") == port.port && text_at(given, "protocol") == port.protocol) {
      set_unless_empty(entry, "nodePort", at(given, "nodePort"));
    }
  }
  return entry;
}

}  // namespace

Json render_status(const api::Instance& instance, const StatusInputs& inputs) {
  const auto [phase, message] = phase_of(instance, inputs);
  Json status{{"phase", phase}};
  set_unless_empty(status, "phaseMessage",
                   trim(message.empty() || inputs.note.empty() ? message + inputs.note : message + "; " + inputs.note));
  if (!inputs.pod || !inputs.node || !inputs.pod->status.conditions.is_true("PodScheduled")) return status;

  const Strings hosts = host_addresses(*inputs.node);
  status["nodeName"] = inputs.node->metadata.key.name;
  for (const std::string& host : hosts) status["hostIPs"].push_back({{"ip", host}});
  set_unless_empty(status, "accessAddresses", access_addresses(inputs, hosts));
  for (const std::string& ip : inputs.pod->status.pod_ips) status["podIPs"].push_back({{"ip", ip}});
  set_unless_empty(status, "allocations", allocations(inputs));
  for (const api::InstancePort& port : ports_of(instance)) status["ports"].push_back(render_port(port, inputs.service));
  return status;
}

}  // namespace davit::controllers::instance
