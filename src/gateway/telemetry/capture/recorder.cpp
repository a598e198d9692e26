#include "gateway/telemetry/capture/recorder.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/quantity.hpp"
#include "base/uuid7.hpp"

namespace davit::gateway::capture {
namespace {

constexpr size_t max_reserved_bytes = size_t{256} << 20;
constexpr size_t uploader_count = 4;
// Under load the writer wakes this often, and not for each request.
constexpr Duration gathering_time = 2ms;
constexpr Duration tick = 500ms;
// A count of drops that keeps rising is written to the API no more often than this.
constexpr Duration count_interval = 10s;
constexpr Duration last_delivery_time = 10s;

}  // namespace

Result<std::unique_ptr<Recorder>> Recorder::open(Options options) {
  auto recorder = std::make_unique<Recorder>(std::move(options));
  TRY(recorder->spool_.recover());
  if (!recorder->spool_.bytes().empty()) recorder->start();
  return recorder;
}

Recorder::Recorder(Options options)
    : permissions_(std::move(options.permissions)),
      spool_(std::move(options.spool_folder), options.spool_bytes,
             {.on_ready = [this](const ObjectKey& endpoint) { deliveries_.add(endpoint); },
              .on_dropped = std::bind_front(&CaptureStats::note_dropped, &stats_)}) {}

Recorder::~Recorder() {
  for (const auto& [endpoint, bytes] : stop().bytes()) {
    if (bytes > 0) log::warning("{} of {}'s records stay in the spool", format_bytes(bytes), endpoint.text());
  }
}

void Recorder::start() {
  const auto reconcile = [this](const ObjectKey& endpoint, const std::stop_token& stop) {
    const Result<> outcome = deliver(endpoint, stop);
    stats_.note_delivery(endpoint, outcome);
    return outcome;
  };
  std::call_once(started_, [&] {
    upload_loop_.emplace(deliveries_, kube::ControlLoop::Options{
                                          .name = "capturing", .reconcile = reconcile, .workers = uploader_count});
    writer_ = std::jthread(std::bind_front(&Recorder::run, this));
  });
}

Spool& Recorder::stop() {
  std::call_once(started_, [] {});
  if (!writer_.joinable()) return spool_;
  writer_ = {};
  spool_.close_due(TimePoint::max());
  const auto is_moving = [this](const auto& entry) { return entry.second > 0 && !stats_.is_failing(entry.first); };
  for (const TimePoint end = Clock::now() + last_delivery_time;
       Clock::now() < end && std::ranges::any_of(spool_.bytes(), is_moving);) {
    sleep_for(10ms, {});
  }
  upload_loop_.reset();
  return spool_;
}

Result<> Recorder::adopt(const Destination& destination, const Spool::Batch& batch, std::uint64_t offset,
                         std::string_view piece) {
  start();
  return spool_.adopt(destination, batch, offset, piece);
}

void Recorder::add_endpoint(api::Endpoint& endpoint) {
  start();
  const Result<Destination> destination = find_destination(endpoint, permissions_);
  if (!destination) {
    endpoint.capture.reset();
    stats_.open(endpoint.key, fail(destination.error()));
    return;
  }
  spool_.set_destination(*destination);
  if (stats_.open(endpoint.key, destination->root)) deliveries_.add(endpoint.key);
}

void Recorder::keep_only(const std::function<bool(const ObjectKey&)>& is_wanted) {
  for (const ObjectKey& endpoint : stats_.close_unless(is_wanted)) spool_.retire(endpoint);
}

bool Recorder::reserve(size_t bytes) {
  if (reserved_.fetch_add(bytes) + bytes <= max_reserved_bytes) return true;
  release(bytes);
  return false;
}

void Recorder::submit(CapturedRequest captured) {
  const std::scoped_lock lock(mutex_);
  if (pending_.empty()) submitted_.notify_one();
  pending_.push_back(std::move(captured));
}

void Recorder::give_up(const CapturedRequest& captured, size_t reserved) {
  release(reserved);
  stats_.note_dropped(captured.endpoint->key, captured.tiers.size(),
                      fmt::format("payloads in memory were at their limit of {}", format_bytes(max_reserved_bytes)));
}

void Recorder::on_finished(const Request& request, const RequestRecord& record) {
  if (request.connection == nullptr || !record.endpoint || !record.endpoint->capture) return;
  if (!(*record.endpoint->capture)[api::CaptureTier::load_balancer].enabled) return;
  CapturedRequest captured{.endpoint = record.endpoint,
                           .tiers = {api::CaptureTier::load_balancer},
                           .access_line = format_access_line(request, record, *request.connection, WallClock::now())};
  if (!reserve(captured.memory())) return give_up(captured, 0);
  submit(std::move(captured));
}

void Recorder::listen(std::function<void()> listener) {
  const std::scoped_lock lock(mutex_);
  listener_ = std::move(listener);
}

void Recorder::write(metrics::TextEncoder& page) const {
  stats_.write(page);
  page.gauge("davit_capture_spool_bytes", "Records on disk that have yet to be delivered.");
  for (const auto& [endpoint, bytes] : spool_.bytes()) {
    page.sample({{"namespace", endpoint.ns}, {"endpoint", endpoint.name}}, static_cast<double>(bytes));
  }
}

void Recorder::run(const std::stop_token& stop) {
  std::vector<CapturedRequest> batch;
  std::string line;
  for (TimePoint next_tick = Clock::now(); true; batch.clear()) {
    const bool is_last_round = stop.stop_requested();
    {
      std::unique_lock lock(mutex_);
      submitted_.wait_until(lock, stop, next_tick, [this] { return !pending_.empty(); });
      batch.swap(pending_);
    }
    for (const CapturedRequest& captured : batch) spool(captured, line);
    if (is_last_round) return;
    if (const TimePoint now = Clock::now(); now >= next_tick) {
      next_tick = now + tick;
      std::string().swap(line);
      spool_.close_due(now);
      announce_changes();
    }
    if (!batch.empty()) sleep_for(gathering_time, stop);
  }
}

void Recorder::spool(const CapturedRequest& captured, std::string& line) {
  const std::string event_id = make_uuid7(captured.time);
  for (const api::CaptureTier tier : captured.tiers) {
    const api::TierSettings& settings = (*captured.endpoint->capture)[tier];
    line = captured.access_line;
    if (line.empty()) append_record(captured, settings, event_id, line);
    stats_.note_taken(captured.endpoint->key);
    spool_.append(captured.endpoint->key, tier, settings, line, Clock::now());
  }
  release(captured.memory());
}

void Recorder::announce_changes() {
  api::CaptureReport now = report();
  const bool has_same_reasons = std::ranges::equal(now, announced_, [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.reason == b.second.reason;
  });
  if (now == announced_ || (has_same_reasons && Clock::now() < announced_at_ + count_interval)) return;
  announced_ = std::move(now);
  announced_at_ = Clock::now();
  if (const std::scoped_lock lock(mutex_); listener_) listener_();
}

// One batch at a time, so that endpoints take turns.
Result<> Recorder::deliver(const ObjectKey& endpoint, const std::stop_token& stop) {
  const std::optional<Destination> destination = spool_.destination_of(endpoint);
  if (!destination) return {};
  const std::optional<Spool::BatchFile> file = spool_.next(endpoint);
  if (!file) return uploader_.check(*destination, stop);
  std::string lines = path_exists(file->path) ? TRY(read_batch(file->path)) : "";
  if (!lines.empty()) TRY(uploader_.put(*destination, file->batch.tier, file->batch.id, std::move(lines), stop));
  spool_.remove_next(endpoint);
  if (spool_.next(endpoint)) deliveries_.add(endpoint);
  return {};
}

}  // namespace davit::gateway::capture
