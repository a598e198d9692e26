#include "controllers/instance/sizing.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace davit::controllers::instance {
namespace {

constexpr double gibibyte = 1 << 30;
constexpr double usual_storage = 15 * gibibyte;
// GPUStack's plugin counts a card as 1,600,000 units.
constexpr std::int64_t units_per_percent = units_per_card / 100;

struct AcceleratorRequest {
  std::int64_t cards = 0;
  // Zero unless it is a slice.
  std::int64_t memory_percent = 0;
  std::int64_t cores_percent = 0;
  std::string profile;

  [[nodiscard]] bool is_sliced() const { return memory_percent > 0; }
  [[nodiscard]] bool suits(const Hardware& hardware) const {
    if (!profile.empty()) return hardware.partitions.contains(profile);
    return is_sliced() ? hardware.offers_slices : hardware.cards >= cards;
  }
};

AcceleratorRequest resolve_request(const api::InstanceResources& resources, const std::vector<Hardware>& offers,
                                   std::string& ignored) {
  const std::int64_t memory = resources.slice_memory_percent;
  const std::int64_t cores = resources.slice_cores_percent;
  AcceleratorRequest request{
      .cards = std::llround(std::min(resources.accelerators.value_or(offers.empty() ? 0 : 1), 1e6)),
      .memory_percent = memory > 0 ? memory : cores,
      .cores_percent = cores > 0 ? cores : memory,
      .profile = resources.partition_profile};
  if (request.is_sliced() && std::ranges::none_of(offers, &Hardware::offers_slices)) {
    ignored = "the type offers no slices, so the percentages in spec.resources are ignored";
    request.memory_percent = 0;
  }
  if (!request.profile.empty() &&
      std::ranges::all_of(offers, [](const Hardware& each) { return each.partitions.empty(); })) {
    ignored = "the type offers no partitions, so spec.resources.acceleratorPartitionedProfile is ignored";
    request.profile.clear();
  }
  if (request.cards == 0 && (request.is_sliced() || !request.profile.empty())) request.cards = 1;
  return request;
}

Result<Hardware> choose_hardware(const AcceleratorRequest& request, const std::vector<Hardware>& offers) {
  if (request.cards == 0) return Hardware();
  const std::string_view field = "spec.resources.accelerator";
  if (offers.empty()) {
    return fail(Code::invalid, "{}: the type has none", field).next_step("remove it, or choose another type");
  }
  if (request.cards > 1 && (request.is_sliced() || !request.profile.empty())) {
    return fail(Code::invalid, "{}: a slice or a partition is of one card", field).next_step("set it to 1");
  }
  const auto found = std::ranges::find_if(offers, std::bind_front(&AcceleratorRequest::suits, &request));
  if (found != offers.end()) return *found;
  if (request.profile.empty()) {
    return fail(Code::invalid, "{}: no node of the type has more than {}", field,
                std::ranges::max(offers, {}, &Hardware::cards).cards);
  }
  std::set<std::string> profiles;
  for (const Hardware& hardware : offers) {
    for (const auto& [profile, count] : hardware.partitions) profiles.insert(profile);
  }
  return fail(Code::invalid, "{}PartitionedProfile: the type offers only {}", field,
              join({profiles.begin(), profiles.end()}, ", "));
}

// Of one card. A profile such as 3g.40gb tells its memory, and of seven parts of the cores how many it has.
double fraction_of(const AcceleratorRequest& request, const Hardware& hardware) {
  if (request.is_sliced()) return static_cast<double>(request.memory_percent) / 100;
  if (request.profile.empty()) return static_cast<double>(std::max<std::int64_t>(request.cards, 1));
  const auto [parts, memory] = cut(request.profile, '.');
  const auto number_in = [](std::string_view text) { return parse_number<double>(cut(text, 'g').first).value_or(1); };
  const double fraction = hardware.card_mebibytes > 0
                              ? number_in(memory) * 1024 / static_cast<double>(hardware.card_mebibytes)
                              : number_in(parts) / 7;
  return std::clamp(std::floor(fraction * 100), 1.0, 100.0) / 100;
}

Json devices_for(const AcceleratorRequest& request, const Hardware& hardware) {
  const std::string& base = hardware.resource;
  const std::int64_t units = std::lround(fraction_of(request, hardware) * 100) * units_per_percent;
  if (!request.profile.empty()) {
    Json devices{{hardware.partition_resource(request.profile), 1}};
    if (hardware.device_manager == DeviceManager::gpustack) {
      devices.update({{base + ".partitioned", 1}, {base + ".partitioned.units", units}});
    }
    return devices;
  }
  if (hardware.device_manager == DeviceManager::hami) {
    return {{base, request.cards},
            {base + "mem-percentage", request.is_sliced() ? request.memory_percent : 100},
            {base + "cores", request.is_sliced() ? request.cores_percent : 100}};
  }
  if (!request.is_sliced()) return {{base, request.cards}};
  return {{base + ".sliced", 1},
          {base + ".sliced.memory-percentage", request.memory_percent},
          {base + ".sliced.cores-percentage", request.cores_percent},
          {base + ".sliced.units", units}};
}

Json placement_for(const api::InstanceType& type, const std::vector<Hardware>& offers) {
  std::map<std::string, std::set<std::string>> values{{"kubernetes.io/os", {type.spec.os}},
                                                      {"kubernetes.io/arch", {type.spec.arch}}};
  for (const Hardware& hardware : offers) {
    if (!hardware.product.empty() && hardware.product_label == offers.front().product_label) {
      values[hardware.product_label].insert(hardware.product);
    }
  }
  Json term;
  for (const auto& [label, allowed] : values) {
    term["matchExpressions"].push_back({{"key", label}, {"operator", "In"}, {"values", allowed}});
  }
  return term;
}

}  // namespace

Result<Sizing> size_instance(const api::Instance& instance, const api::InstanceType& type,
                             const std::vector<api::NodePtr>& nodes, bool overcommits) {
  const api::InstanceResources& asked = instance.spec.resources;
  const bool is_accelerated = type.spec.acceleratable;
  std::vector<Hardware> offers;
  for (const api::NodePtr& node : is_accelerated ? nodes : std::vector<api::NodePtr>()) {
    offers.push_back(read_hardware(*node));
  }
  Sizing sizing;
  sizing.placement = placement_for(type, offers);
  const AcceleratorRequest request = resolve_request(asked, offers, sizing.ignored);
  sizing.hardware = TRY(choose_hardware(request, offers));

  const auto given_or = [](double given, double fallback) { return given > 0 ? given : fallback; };
  const double fraction = fraction_of(request, sizing.hardware);
  const double cores = given_or(asked.cpu, std::max(std::floor(type.spec.unit_cpu * fraction), 1.0));
  const double memory = given_or(asked.ram, type.spec.unit_ram * (is_accelerated ? fraction : cores));
  const double storage = given_or(asked.local_storage, std::min(usual_storage, type.spec.local_storage));
  if (storage > type.spec.local_storage) {
    return fail(Code::invalid, "spec.resources.localStorage: the type allows at most {}", type.spec.local_storage_text);
  }

  const auto list = [](double cpu, double ram, double disk) {
    return Json{{"cpu", fmt::format("{:.0f}m", std::ceil(cpu * 1000))},
                {"memory", fmt::format("{:.0f}", ram)},
                {"ephemeral-storage", fmt::format("{:.0f}", disk)}};
  };
  // A workspace is idle most of the time, and one with a card is bound by that.
  sizing.resources = {{"limits", list(cores, memory, storage)},
                      {"requests", overcommits ? list(cores * (is_accelerated ? 0.1 : 0.8), memory / 8, storage / 8)
                                               : list(cores, memory, storage)}};
  if (request.cards > 0) sizing.resources["limits"].update(devices_for(request, sizing.hardware));
  return sizing;
}

}  // namespace davit::controllers::instance
