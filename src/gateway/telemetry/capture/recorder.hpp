// Takes captured requests from the request path, which never waits for it. One thread spools them, and others deliver
// the spool.
#pragma once

#include <condition_variable>

#include "gateway/telemetry/capture/batch_uploader.hpp"
#include "gateway/telemetry/capture/capture_stats.hpp"
#include "gateway/telemetry/capture/records.hpp"
#include "gateway/telemetry/capture/spool.hpp"
#include "gateway/telemetry/request_sink.hpp"
#include "kube/control_loop.hpp"

namespace davit::gateway::capture {

struct Options {
  Permissions permissions;
  fs::path spool_folder;
  size_t spool_bytes = 0;
};

class Recorder final : public RequestSink {
 public:
  // It has no threads until there is something to capture.
  static Result<std::unique_ptr<Recorder>> open(Options options);
  explicit Recorder(Options options);
  ~Recorder() override;

  // Delivers what it can within a few seconds, and gives the spool with the rest, which nothing else then touches.
  Spool& stop();
  // As Spool::adopt.
  Result<> adopt(const Destination& destination, const Spool::Batch& batch, std::uint64_t offset,
                 std::string_view piece);

  // These two are for one thread. The first takes `capture` away from an endpoint whose records could go nowhere.
  void add_endpoint(api::Endpoint& endpoint);
  void keep_only(const std::function<bool(const ObjectKey&)>& is_wanted);

  // Memory for captured requests is set aside before it is used, and comes back once they are spooled, or given up.
  [[nodiscard]] bool reserve(size_t bytes);
  void release(size_t bytes) { reserved_ -= bytes; }
  void submit(CapturedRequest captured);
  void give_up(const CapturedRequest& captured, size_t reserved);
  // Captures the load balancer's line. Payloads come from a CaptureBuffer.
  void on_finished(const Request& request, const RequestRecord& record) override;

  [[nodiscard]] api::CaptureReport report() const { return stats_.report(Clock::now()); }
  // `listener` is called when the report has changed, until another takes its place.
  void listen(std::function<void()> listener);
  void write(metrics::TextEncoder& page) const;

 private:
  void start();
  void run(const std::stop_token& stop);
  void spool(const CapturedRequest& captured, std::string& line);
  void announce_changes();
  Result<> deliver(const ObjectKey& endpoint, const std::stop_token& stop);

  Permissions permissions_;
  CaptureStats stats_;
  kube::WorkQueue deliveries_;
  Spool spool_;
  BatchUploader uploader_;
  std::atomic<size_t> reserved_ = 0;

  std::mutex mutex_;
  std::condition_variable_any submitted_;
  std::vector<CapturedRequest> pending_;
  std::function<void()> listener_;

  // These belong to the writer.
  api::CaptureReport announced_;
  TimePoint announced_at_;

  std::once_flag started_;
  std::optional<kube::ControlLoop> upload_loop_;
  std::jthread writer_;
};

}  // namespace davit::gateway::capture
