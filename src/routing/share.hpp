// The part of each limit that belongs to the gateways which hear each other.
#pragma once

#include <cstdint>

namespace davit::routing {

struct Share {
  // Both count this gateway.
  std::uint32_t heard = 1;
  std::uint32_t gateways = 1;

  // Rounded up, so that no gateway is shut out.
  [[nodiscard]] std::uint32_t of(std::uint32_t limit) const {
    return is_whole() ? limit : static_cast<std::uint32_t>((std::uint64_t{limit} * heard + gateways - 1) / gateways);
  }
  [[nodiscard]] bool is_whole() const { return heard == gateways; }
  bool operator==(const Share&) const = default;
};

}  // namespace davit::routing
