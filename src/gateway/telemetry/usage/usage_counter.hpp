// Adds up what requests use and what replicas run, until that is taken to be stored.
#pragma once

#include <mutex>

#include "base/metrics.hpp"
#include "gateway/telemetry/request_sink.hpp"
#include "gateway/upstream/route_table.hpp"
#include "usage/records.hpp"

namespace davit::gateway {

// What a finished request is charged.
usage::Counts usage_of(const RequestRecord& record);
usage::Counts usage_of(const Tokens& tokens, const api::Endpoint& endpoint);

class UsageCounter final : public RequestSink {
 public:
  UsageCounter();

  void on_finished(const Request& request, const RequestRecord& record) override;
  // These two are for what a request turns out to have used after it has been answered. `counts` has `time` in it.
  usage::Labels<std::string> labels_of(const RequestRecord& record);
  void add_late(const usage::Labels<std::string>& labels, const usage::Counts& counts, const ReplicaTime& time);

  // Counts the time since the last call, which should be a second or so.
  void note_running(const RouteTable& table);
  // Whether anything has happened but that the same replicas went on running.
  [[nodiscard]] bool has_news() const;
  // They have no numbers yet.
  std::vector<usage::Segment> take();

  // Requests that were not counted, since too much was waiting.
  [[nodiscard]] std::uint64_t dropped() const { return dropped_; }

 private:
  usage::Labels<std::string_view> find_labels(const RequestRecord& record);
  void add(usage::Labels<std::string_view> labels, const usage::Counts& counts);
  void take_off_idle(const ReplicaTime& time);
  usage::Segment& segment_for(WallTime now);

  // As of the last `note_running`, so that one which has left the table is asked once more.
  std::vector<Backend> running_backends_;
  std::mutex noting_mutex_;

  mutable std::mutex mutex_;
  // There are several only if a day has ended.
  std::vector<usage::Segment> segments_;
  size_t rows_ = 0;
  WallTime noted_at_;
  Hardware last_running_;
  bool has_news_ = false;
  std::set<std::string, std::less<>> unlisted_models_;
  std::atomic<std::uint64_t> dropped_ = 0;
};

}  // namespace davit::gateway
