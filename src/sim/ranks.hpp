// A simulated engine that spans several nodes. Its ranks meet at rank 0, and none outlives another.
#pragma once

#include <functional>

#include "base/process.hpp"
#include "http/address.hpp"

namespace davit::sim {

struct RankOptions {
  std::int64_t nodes = 1;
  std::int64_t rank = 0;
  std::int64_t tensor_parallel_size = 1;
  std::int64_t pipeline_parallel_size = 1;
  // Where rank 0 listens for the others.
  http::Address master{"127.0.0.1", 29501};
};

// Calls `start` once every rank has joined, and returns at a stop signal. It fails when another rank is lost.
Result<> run_as_rank(const RankOptions& options, const StopSignals& signals, const std::function<Result<>()>& start);

}  // namespace davit::sim
