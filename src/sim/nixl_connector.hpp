// vLLM's way to move KV cache. A finished prefill keeps its blocks under a lease, and its answer says where they are.
// The decoder that is given that fetches the ones that it lacks.
#pragma once

#include "sim/connector.hpp"
#include "sim/ranks.hpp"

namespace davit::sim {

struct NixlOptions {
  // It is bound, and named to decoders, as it is written.
  http::Address side_channel{"localhost", 5600};
  Duration lease = Profile().lease;
  // Whether a decoder computes the prompt when a fetch fails.
  bool recomputes = false;
  std::int64_t tensor_parallel_size = 1;
  std::int64_t pipeline_parallel_size = 1;
};

// From the text of --kv-transfer-config, and from vLLM's variables in `environment`.
Result<NixlOptions> read_nixl_options(std::string_view config, const RankOptions& ranks, const StringMap& environment);

class NixlConnector final : public Connector {
 public:
  NixlConnector(LiveEngine& engine, http::Listener side_channel, NixlOptions options);

  Result<std::unique_ptr<Transfer>> begin(const Json& body) override;

 private:
  class Prefill;
  class Decode;

  struct Lease {
    std::unique_ptr<LiveEngine::Generation> blocks;
    TimePoint expires;
  };

  // Gives the kv_transfer_params that lead a decoder to it.
  Json lease(std::unique_ptr<LiveEngine::Generation> generation);
  Result<Json> answer(PeerCall& decoder);
  void expire_leases(const std::stop_token& stop);

  NixlOptions options_;
  std::string engine_id_;
  std::mutex mutex_;
  // By request id.
  std::map<std::string, Lease> leases_;
  std::jthread expirer_;
  SideChannel side_channel_;
};

}  // namespace davit::sim
