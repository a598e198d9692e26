// A model as the nodes that want it share it. Each piece ranks the nodes in an order that all can compute. A node waits
// for the piece from the best one that is fetching too, and only the best of all goes further: to nodes that have the
// model, and then to the origin. No node waits for one below it, so none wait for each other.
//
// Only files with a known hash are taken from peers.
#pragma once

#include <atomic>
#include <set>

#include "agent/peer_client.hpp"
#include "weights/source.hpp"

namespace davit::agent {

struct ReceivedBytes {
  std::atomic<std::uint64_t> from_origin = 0;
  std::atomic<std::uint64_t> from_peers = 0;
};

// The state of a copy on each node that should have it, as in api::copy_state.
using GetCopyStates = std::function<StringMap()>;

class PeerSource final : public weights::Source {
 public:
  struct Inputs {
    const weights::Source& origin;
    const weights::Listing& listing;
    std::string copy;
    GetCopyStates copy_states;
    const Options& options;
    const PeerClient& peers;
    ReceivedBytes& received;
  };

  explicit PeerSource(Inputs inputs) : inputs_(std::move(inputs)) {}

  [[nodiscard]] Result<weights::Listing> list(const std::stop_token& /*stop*/) const override {
    return inputs_.listing;
  }
  [[nodiscard]] Result<> read(const weights::ReadRequest& read) const override;
  void on_hash_mismatch(const weights::File& file) const override;
  [[nodiscard]] std::optional<weights::RateLimit::Wait> current_wait() const override {
    return inputs_.origin.current_wait();
  }

 private:
  struct Supplier {
    std::string node;
    bool is_awaited = false;
  };
  struct Provenance {
    std::set<std::string> suppliers;
    std::set<std::string> suspects;
    int wrong_arrivals = 0;
  };

  [[nodiscard]] std::vector<Supplier> suppliers_of(const weights::ReadRequest& read) const;
  // Takes what the supplier gives off the front of `rest`. An error is the sink's; a peer's only ejects that peer.
  Result<> take_from(const Supplier& supplier, weights::ReadRequest& rest) const;

  Inputs inputs_;
  TimePoint began_ = Clock::now();
  mutable std::mutex mutex_;
  mutable std::map<std::string, TimePoint> ejected_until_;
  // By a file's id.
  mutable std::map<std::string, Provenance> provenance_;
};

// Best first.
Strings rank_nodes(Strings nodes, std::string_view key);

}  // namespace davit::agent
