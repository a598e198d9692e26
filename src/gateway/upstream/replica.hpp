// One engine that the gateway may send requests to, and the endpoint that it belongs to.
#pragma once

#include <atomic>
#include <memory>

#include "api/endpoint.hpp"
#include "api/engine_access.hpp"
#include "gateway/upstream/model_list.hpp"
#include "http/address.hpp"
#include "http/tls.hpp"
#include "routing/replica.hpp"
#include "usage/counts.hpp"

namespace davit::gateway {

// An InferencePool, and a list of fixed back ends, are endpoints with no model's name.
using EndpointPtr = std::shared_ptr<const api::Endpoint>;

struct Hardware {
  double gpus = 0;
  // For an hour.
  double price = 0;

  [[nodiscard]] usage::Counts used_for(double seconds) const {
    return {.gpu_seconds = gpus * seconds, .cost = price * seconds / 3600};
  }
  Hardware& operator+=(const Hardware& other) { return *this = {gpus + other.gpus, price + other.price}; }
  bool operator==(const Hardware&) const = default;
};

// Some of a replica's time.
struct ReplicaTime {
  usage::Counts counts;
  // As in Replica.
  EndpointPtr owner;
};

// Where an engine answers. A replica of which any of this changes is replaced.
struct ReplicaSpec {
  http::Address address;
  // The path is empty if metrics are not to be read.
  std::uint16_t metrics_port = 0;
  std::string metrics_path;
  // ZeroMQ addresses; empty if cache events, or their replay, are not to be asked for.
  std::string events;
  std::string replay;
  api::EngineAccess access;
  // The name or address that a back end was given by, which its certificate must have. Empty for a pod, which has none.
  std::string server_name;
  api::KvTransfer transfer;
  // As in routing::Replica.
  std::uint64_t revision = 0;
  // With TLS or without, as `access` says.
  bool speaks_http2 = false;
  // An endpoint's pod is one, whatever it answers.
  bool is_known_engine = false;

  [[nodiscard]] bool is_pod() const { return server_name.empty(); }

  bool operator==(const ReplicaSpec&) const = default;
};

// What it inherits is guarded by its pool's mutex.
struct Replica : routing::Replica, std::enable_shared_from_this<Replica> {
  // The pod's name, or the back end's address.
  std::string name;
  ReplicaSpec spec;
  http::SocketAddress socket;
  http::SocketAddress metrics_socket;
  http::UpstreamTls tls;
  // IP:PORT.
  std::string host;
  // The Host that it is sent, unless a call has its own, and the header line with its key, which may be empty.
  std::string authority;
  std::string key_line;

  // These are guarded likewise.
  EndpointPtr endpoint;
  Hardware hardware;
  // Whose running time its pod counts as, which may be another's if several select it. Null without hardware.
  EndpointPtr hardware_owner;
  // What the engine calls the endpoint's model, if that differs.
  std::string engine_model;
  // The first model that it lists, adapters aside.
  std::string base_model;
  std::vector<LoadedAdapter> loaded_adapters;
  // The ids of those that are not worth waiting for.
  Strings failed_adapters;
  // How long the first request that it answered waited for its first token; zero until then.
  Duration first_answer{};

  std::atomic<EngineKind> engine = EngineKind::unknown;

  // Set while its answer to the question for its models shows that it is no model server.
  std::atomic<bool> is_ordinary = false;
  // Set once the replica takes no new requests, so that idle connections to it are closed.
  std::atomic<bool> retired = false;
  // Set when a request gets a token from it, and cleared when the monitor has seen that.
  std::atomic<bool> has_output = false;
  // Set when it has denied an adapter that it listed, and cleared when the monitor asks it again.
  std::atomic<bool> has_stale_list = false;
  // How often it gave something that could not be used.
  std::atomic<std::uint64_t> bad_metrics = 0;
  std::atomic<std::uint64_t> bad_events = 0;
  std::atomic<std::uint64_t> lost_events = 0;
  std::atomic<std::uint64_t> bad_tokens = 0;
  // It is asked for no tokens until then.
  std::atomic<TimePoint> tokenizer_retry_at;

  // It reads the guarded part. Prices by the token take the place of the hardware's.
  [[nodiscard]] ReplicaTime charge_for(double seconds) const {
    if (!hardware_owner) return {};
    return {Hardware{hardware.gpus, endpoint->routing.token_prices ? 0 : hardware.price}.used_for(seconds),
            hardware_owner};
  }

  // What the engine must be sent for `model`. It reads the guarded part.
  [[nodiscard]] std::string_view name_for(std::string_view model) const;
  // These two read the guarded part too.
  [[nodiscard]] bool has_failed(const api::Adapter& adapter) const;
  // Whether its endpoint declares an adapter, or a version of one, that it may yet load.
  [[nodiscard]] bool awaits_adapter() const;
};

Result<std::shared_ptr<Replica>> make_replica(std::string name, const ReplicaSpec& spec);

// The same in every gateway.
inline std::uint64_t replica_id(const http::Address& address) { return routing::hash(address.text()); }
inline std::uint64_t group_of(const ObjectKey& endpoint) { return routing::hash(endpoint.text()) | 1U; }

}  // namespace davit::gateway
