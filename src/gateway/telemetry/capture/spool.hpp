// Records on disk, in batches that wait for their destination. Each endpoint has a folder, with a file for each batch.
#pragma once

#include <deque>
#include <mutex>

#include "gateway/telemetry/capture/destination.hpp"

namespace davit::gateway::capture {

// Safe to share between threads.
class Spool {
 public:
  struct Batch {
    api::CaptureTier tier{};
    // A UUID of version 7.
    std::string id;
    std::uint64_t bytes = 0;
  };
  struct BatchFile {
    Batch batch;
    fs::path path;
  };
  struct Listener {
    // Both are called under the spool's lock.
    std::function<void(const ObjectKey& endpoint)> on_ready;
    std::function<void(const ObjectKey& endpoint, std::uint64_t records, const std::string& cause)> on_dropped;
  };

  Spool(fs::path folder, std::uint64_t max_bytes, Listener listener);

  // Takes in what an earlier run left. A spool in a newer format is refused untouched.
  Result<> recover();
  // Batches that are waiting go there too, so that mending a mistaken address loses nothing.
  void set_destination(const Destination& destination);
  // For an endpoint that adds no more. Its folder goes with its last batch.
  void retire(const ObjectKey& endpoint);

  void append(const ObjectKey& endpoint, api::CaptureTier tier, const api::TierSettings& settings,
              std::string_view line, TimePoint now);
  // Takes a piece of another spool's batch, which counts once its last piece has come. Nothing is dropped to make room.
  Result<> adopt(const Destination& destination, const Batch& batch, std::uint64_t offset, std::string_view piece);
  // Closes the batches that are full, or due by `now`, and all files.
  void close_due(TimePoint now);

  [[nodiscard]] std::optional<Destination> destination_of(const ObjectKey& endpoint) const;
  // The oldest closed batch. It is never dropped for room.
  [[nodiscard]] std::optional<BatchFile> next(const ObjectKey& endpoint) const;
  void remove_next(const ObjectKey& endpoint);

  // By endpoint.
  [[nodiscard]] std::map<ObjectKey, std::uint64_t> bytes() const;

 private:
  struct OpenBatch : Batch {
    size_t records = 0;
    size_t wanted_records = 0;
    TimePoint due;
    Descriptor file;
  };
  struct Queue {
    Destination destination;
    bool is_saved = false;
    bool is_retired = false;
    std::deque<Batch> closed;
    std::map<api::CaptureTier, OpenBatch> open;
    std::uint64_t bytes = 0;
    TimePoint last_closed;
  };

  [[nodiscard]] fs::path folder_for(const ObjectKey& endpoint) const;
  [[nodiscard]] fs::path path_of(const Queue& queue, const Batch& batch) const;
  Result<> recover_queue(const fs::path& folder);
  Result<> save(Queue& queue) const;
  Result<> write(Queue& queue, OpenBatch& batch, std::string_view line);
  Result<> make_room(const Queue& asking, std::uint64_t bytes);
  void close_due(Queue& queue, TimePoint now) const;
  void discard(Queue& queue, const Batch& batch);
  void forget_if_done(const ObjectKey& endpoint);

  fs::path folder_;
  std::uint64_t max_bytes_;
  Listener listener_;
  mutable std::mutex mutex_;
  std::map<ObjectKey, Queue> queues_;
  std::uint64_t bytes_ = 0;
};

// A batch's lines, without a last one that a crash cut short.
Result<std::string> read_batch(const fs::path& path);

}  // namespace davit::gateway::capture
