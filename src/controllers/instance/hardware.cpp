#include "controllers/instance/hardware.hpp"

#include <algorithm>
#include <array>

#include "kube/resource.hpp"

namespace davit::controllers::instance {
namespace {

using Names = std::pair<std::string_view, std::string_view>;

constexpr std::array<Names, 9> vendors{{{"nvidia", "nvidia.com/gpu"},
                                        {"amd", "amd.com/gpu"},
                                        {"ascend", "huawei.com/npu"},
                                        {"cambricon", "cambricon.com/mlu"},
                                        {"hygon", "hygon.com/dcu"},
                                        {"iluvatar", "iluvatar.com/gpu"},
                                        {"metax", "metax-tech.com/gpu"},
                                        {"mthreads", "mthreads.com/gpu"},
                                        {"thead", "alibabacloud.com/ppu"}}};

// The cores and memory that come with a card, as GPUStack's own derived types have them.
Names unit_for(const std::string& group) {
  if (group.empty()) return {"1", "2Gi"};
  if (group.contains("a10g")) return {"8", "64Gi"};
  return group.contains("h100") ? Names("12", "192Gi") : Names("4", "16Gi");
}

std::string group_of(std::string_view manufacturer, std::string_view product) {
  std::string group = lowercase(product);
  std::ranges::replace_if(group, [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
  // NVIDIA's plugin adds this to the product of a card that it shares out in time.
  if (constexpr std::string_view shared = "-shared"; group.ends_with(shared)) {
    group.resize(group.size() - shared.size());
  }
  if (!group.starts_with(manufacturer)) group = fmt::format("{}{}{}", manufacturer, group.empty() ? "" : "-", group);
  return group.substr(0, 63);
}

Hardware read_vendor(const api::Node& node, std::string_view manufacturer, const std::string& resource) {
  const api::ResourceList& allocatable = node.status.allocatable;
  const auto count_of = [&](const std::string& name) {
    return static_cast<std::int64_t>(api::amount_of(allocatable, name));
  };
  Hardware hardware{
      .manufacturer = std::string(manufacturer),
      .resource = resource,
      .cards = count_of(resource),
      .card_mebibytes = parse_number<std::int64_t>(node.metadata.label(resource + ".memory")).value_or(0)};
  if (allocatable.contains(resource + ".sliced") || allocatable.contains(resource + ".partitioned")) {
    hardware.device_manager = DeviceManager::gpustack;
    hardware.offers_slices = count_of(resource + ".sliced") > 0;
  } else if (const std::string& cards = node.metadata.annotation(fmt::format("hami.io/node-{}-register", manufacturer));
             !cards.empty()) {
    // HAMi counts each card many times over. Its list has a UUID for each.
    hardware.device_manager = DeviceManager::hami;
    hardware.offers_slices = true;
    hardware.cards = 0;
    for (size_t at = cards.find("GPU-"); at != std::string::npos; at = cards.find("GPU-", at + 1)) ++hardware.cards;
  }
  const std::string prefix = hardware.partition_resource("");
  for (const auto& [name, amount] : allocatable) {
    if (name.starts_with(prefix) && count_of(name) > 0) {
      hardware.partitions[name.substr(prefix.size())] = count_of(name);
    }
  }
  for (const std::string& label : {resource + ".product-name", resource + ".product"}) {
    if (!node.metadata.label(label).empty()) hardware.product_label = label;
  }
  hardware.product = node.metadata.label(hardware.product_label);
  hardware.group = group_of(manufacturer, hardware.product);
  return hardware;
}

}  // namespace

std::string Hardware::partition_resource(const std::string& profile) const {
  return device_manager == DeviceManager::gpustack ? fmt::format("{}.partitioned.mig-{}", resource, profile)
                                                   : fmt::format("{}/mig-{}", cut(resource, '/').first, profile);
}

Hardware read_hardware(const api::Node& node) {
  for (const auto& [manufacturer, resource] : vendors) {
    Hardware hardware = read_vendor(node, manufacturer, std::string(resource));
    if (hardware.cards > 0 || hardware.offers_slices || !hardware.partitions.empty()) return hardware;
  }
  return {};
}

bool serves_type(const api::Node& node, const api::InstanceType& type) {
  return node.metadata.label("kubernetes.io/os") == type.spec.os &&
         node.metadata.label("kubernetes.io/arch") == type.spec.arch &&
         (!type.spec.acceleratable || read_hardware(node).group == type.spec.accelerator_group);
}

std::vector<Json> derive_types(const api::Node& node) {
  const std::string& os = node.metadata.label("kubernetes.io/os");
  const std::string& arch = node.metadata.label("kubernetes.io/arch");
  Strings groups{""};
  if (const std::string group = read_hardware(node).group; !group.empty()) groups.push_back(group);
  std::vector<Json> types;
  for (const std::string& group : os.empty() || arch.empty() ? Strings() : groups) {
    Json type = kube::instance_types.stub(
        {.name = fmt::format("gpustack--{}-{}-{}", group.empty() ? "generic" : group, os, arch)});
    const auto [cpu, ram] = unit_for(group);
    type["spec"] = {{"acceleratable", !group.empty()},
                    {"os", os},
                    {"arch", arch},
                    {"unitResources", {{"cpu", cpu}, {"ram", ram}}},
                    {"localStorage", "100Gi"}};
    set_unless_empty(type["spec"], "acceleratorGroup", group);
    types.push_back(std::move(type));
  }
  return types;
}

}  // namespace davit::controllers::instance
