// SGLang's way to move KV cache. Both engines get the request, and meet in the room that it names. Prefill starts only
// once the decoder is there, and answers only once it has sent all of the prompt's cache.
#pragma once

#include "sim/connector.hpp"

namespace davit::sim {

struct BootstrapOptions {
  std::uint16_t port = 8998;
  // How long prefill waits for its decoder, and the decoder for its prefill.
  Duration bootstrap_timeout = 300s;
  Duration waiting_timeout = 300s;
};

// With the timeouts that SGLang's variables in `environment` set.
Result<BootstrapOptions> read_bootstrap_options(std::uint16_t port, const StringMap& environment);

class BootstrapConnector final : public Connector {
 public:
  // With a listener it is a prefill engine, and without one a decoder.
  BootstrapConnector(LiveEngine& engine, std::optional<http::Listener> bootstrap, BootstrapOptions options);

  Result<std::unique_ptr<Transfer>> begin(const Json& body) override;

 private:
  class Seat;
  class Prefill;
  class Decode;

  struct Room {
    enum class Stage : std::uint8_t { meeting, computed, sent, abandoned };

    Stage stage = Stage::meeting;
    int seats = 0;
    std::uint64_t prompt_tokens = 0;
    std::uint64_t cached_tokens = 0;
  };

  Result<Json> answer(PeerCall& decoder);

  BootstrapOptions options_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::uint64_t, Room> rooms_;
  std::optional<SideChannel> bootstrap_;
};

}  // namespace davit::sim
