// What the router is told about a request.
#pragma once

#include <span>
#include <string_view>

#include "routing/fingerprint.hpp"

namespace davit::routing {

struct Replica;

// Where a request's prompt is read.
enum class Prefill : std::uint8_t {
  // On the replica that it is given.
  here,
  // On a prefill replica that has finished, so that only the KV cache must be fetched.
  done,
  // On a prefill replica that gets it at the same time or later. The wait says nothing of the decoder.
  pending,
};

// Whatever it points to must outlive its stay with the router.
struct Request {
  // Empty for strategies that ignore caches.
  Fingerprint prompt;
  // The prompt in the engine's own blocks, where its tokens could be had.
  TokenBlocks token_blocks;
  // An estimate, which counts an image as what it costs and not as its bytes.
  double tokens = 0;
  // Whether the answer's first token will be seen, which marks the end of prefill.
  bool streamed = false;
  Prefill prefill = Prefill::here;
  std::string_view model;
  // A hash of the session's key; zero if there is none.
  std::uint64_t session = 0;

  // Higher goes first. Below zero, it is shed when the engines are saturated.
  std::int64_t priority = 0;
  std::string_view team;

  // The only group of replicas that may serve it; zero for any.
  std::uint64_t group = 0;
  // Likewise the only revision.
  std::uint64_t revision = 0;
  // The ids of the only replicas that may, in order; empty for any.
  std::span<const std::uint64_t> subset;
  // The replica that has just failed it. That one is chosen only if there is no other.
  const Replica* avoid = nullptr;
  // Whether it has been in this pool before, though no replica may have failed it.
  bool is_retry = false;

  [[nodiscard]] bool is_first_entry() const { return avoid == nullptr && !is_retry; }
  // How many of the tokens that a replica lacks it must compute. It fetches the rest.
  [[nodiscard]] double computed(double uncached) const { return prefill == Prefill::here ? uncached : 0; }
};

}  // namespace davit::routing
