// Bounds the memory that request bodies take, each alone and all together.
#pragma once

#include <atomic>

#include "gateway/request/local_reply.hpp"
#include "gateway/settings.hpp"

namespace davit::gateway {

// What all threads have reserved. Bodies whose signatures are yet to be checked have a small budget of their own.
struct BodyBudget {
  std::atomic<size_t> authenticated_bytes = 0;
  std::atomic<size_t> unauthenticated_bytes = 0;
};

// One body's part of the budget.
class BodyReservation {
 public:
  BodyReservation(BodyBudget& budget, const Settings& settings) : budget_(budget), settings_(settings) {}
  BodyReservation(const BodyReservation&) = delete;
  BodyReservation& operator=(const BodyReservation&) = delete;
  ~BodyReservation() { release(); }

  // Gives back what it holds, and chooses the budget that it grows into.
  void restart(bool is_authenticated);
  [[nodiscard]] HttpResult<> check_length(std::uint64_t length) const;
  HttpResult<> grow_to(size_t bytes);
  void release();

 private:
  [[nodiscard]] std::atomic<size_t>& total() const {
    return is_authenticated_ ? budget_.authenticated_bytes : budget_.unauthenticated_bytes;
  }

  BodyBudget& budget_;
  const Settings& settings_;
  size_t bytes_ = 0;
  bool is_authenticated_ = true;
};

}  // namespace davit::gateway
