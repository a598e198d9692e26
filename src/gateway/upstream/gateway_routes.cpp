#include "gateway/upstream/gateway_routes.hpp"

#include <random>

namespace davit::gateway {

std::uint64_t draw_number() {
  thread_local std::mt19937_64 generator(std::random_device{}());
  return generator();
}

}  // namespace davit::gateway
