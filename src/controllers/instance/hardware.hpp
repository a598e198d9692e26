// What a node's labels and resources say about its accelerators, whichever stack hands them out.
#pragma once

#include "api/instance_type.hpp"
#include "api/node.hpp"

namespace davit::controllers::instance {

// What GPUStack divides a card into.
inline constexpr std::int64_t units_per_card = 1'600'000;

enum class DeviceManager : std::uint8_t { device_plugin, hami, gpustack };

struct Hardware {
  // These are empty for a node without accelerators. The group is such as "nvidia-a10g".
  std::string group;
  std::string manufacturer;
  // Such as "nvidia.com/gpu".
  std::string resource;
  // The label that names the product, and its value; empty if the node has none.
  std::string product_label;
  std::string product;

  DeviceManager device_manager = DeviceManager::device_plugin;
  std::int64_t cards = 0;
  // Zero if it is not known.
  std::int64_t card_mebibytes = 0;
  bool offers_slices = false;
  // How many of each profile.
  std::map<std::string, std::int64_t> partitions;

  [[nodiscard]] std::string partition_resource(const std::string& profile) const;
};

Hardware read_hardware(const api::Node& node);

// Whether a node is one of those that an InstanceType stands for.
bool serves_type(const api::Node& node, const api::InstanceType& type);

// The InstanceTypes that a node is a reason for: one for its cores, and one for its cards if it has any.
std::vector<Json> derive_types(const api::Node& node);

}  // namespace davit::controllers::instance
