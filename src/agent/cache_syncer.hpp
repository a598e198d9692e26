// The thread that downloads one copy to this node, and then repairs it whenever it is damaged.
#pragma once

#include <semaphore>
#include <thread>

#include "agent/disk_reservations.hpp"
#include "agent/peer_source.hpp"
#include "agent/resolved_listings.hpp"
#include "base/notifier.hpp"

namespace davit::agent {

// What all of a node's syncers share.
struct SyncContext {
  const kube::Client& client;
  const Options& options;
  const ResolvedListings& listings;
  // Told when a syncer's state changes.
  std::function<void()> on_change;
  DiskReservations reservations{options.root};
  PeerClient peers{client, options.token_file};
  ReceivedBytes received;
  // Two downloads at once fill any link, and bound the memory.
  std::counting_semaphore<> download_slots{2};
};

struct Assignment {
  api::ModelCache cache;
  std::string group;
  std::uint64_t limit = 0;
  // Empty until the operator has written it.
  std::optional<api::DownloadCredentials> credentials;
  // Why no pod could mount a copy here; empty if one could.
  std::string problem;

  bool operator==(const Assignment&) const = default;
};

class CacheSyncer {
 public:
  struct Status {
    std::string_view state = api::copy_state::pending;
    api::NodeReport::Model details;
  };

  CacheSyncer(SyncContext& context, GetCopyStates copy_states, Assignment assignment);

  // A change is acted on once the attempt under way has ended.
  void assign(Assignment assignment);
  // Empty until the disk has been looked at.
  [[nodiscard]] std::optional<Status> status() const;

 private:
  void run(const std::stop_token& stop);
  Result<> sync(const Assignment& assignment, const ModelCopy& copy, const std::stop_token& stop);
  // False if the other nodes go by another listing.
  [[nodiscard]] bool matches_resolved(const Assignment& assignment, const ModelCopy& copy) const;
  // The one that all nodes go by, which this makes if none is `resolved` yet.
  Result<weights::Listing> resolve_listing(const api::ModelCache& cache, const ModelCopy& copy,
                                           const weights::Source& origin,
                                           const std::optional<weights::Listing>& resolved,
                                           const std::stop_token& stop);
  Result<> download(const Assignment& assignment, const ModelCopy& copy, const std::stop_token& stop);
  Result<weights::Listing> await_hashes(weights::Listing listing, const ModelCopy& copy, const std::stop_token& stop);
  void set_state(std::string_view state, std::string message = {});
  void set_progress(std::uint64_t done, std::uint64_t total);

  SyncContext& context_;
  GetCopyStates copy_states_;
  Notifier wakeup_;
  mutable std::mutex mutex_;
  Assignment assignment_;
  std::optional<Status> status_;
  std::jthread thread_;
};

}  // namespace davit::agent
