// A request's standing with a router, from `enter` until `leave`. It must not move meanwhile.
#pragma once

#include "routing/request_queue.hpp"
#include "routing/strategy.hpp"
#include "routing/update.hpp"

namespace davit::routing {

struct ActiveRequest {
  const Request* request = nullptr;
  // Set while it waits.
  std::optional<RequestQueue::Place> place;
  // Its replica is null until it has been given one.
  Choice choice;
  Booking booking;
  TimePoint arrived;
  // The same by its own gateway's wall clock. That may be wrong, but every gateway so has the same time for it.
  WallTime stamp;
  // Set when it is one too many for the queue. Then is when that is checked again, and it is shed.
  std::optional<TimePoint> sheds_at;
  // Until then it waits to hear of requests that came to other gateways with it.
  TimePoint not_before;
  // Its share of its replica's time, once it has left.
  double replica_seconds = 0;
  // Whether its answer began well.
  bool is_answered = false;
  // How many replicas it could have gone to, busy or not.
  size_t alternatives = 0;
  // Whether it only stands for a request of another gateway.
  bool is_peers = false;
  // The name that peers know it by, and its position among the router's own.
  std::uint64_t id = 0;
  size_t position = 0;

  // What peers are told of one that waits, and of one that has a replica.
  [[nodiscard]] Update as_queued() const;
  [[nodiscard]] Update as_dispatched() const;
};

}  // namespace davit::routing
