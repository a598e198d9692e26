#include "gateway/telemetry/access_log.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace davit::gateway {
namespace {

constexpr size_t max_pending_bytes = size_t{8} << 20;
constexpr size_t max_field_bytes = 256;
constexpr Duration batch_time = 20ms;

std::string quote(std::string_view text) { return to_text(shorten(text, max_field_bytes)); }

double milliseconds(Duration duration) { return to_seconds(duration) * 1000; }

std::string format_line(const Request& request, const RequestRecord& record) {
  std::string line = fmt::format(R"({{"time":"{}","request_id":{},"method":{},"path":{},"status":{})",
                                 format_precise_time(WallClock::now()), quote(request.id), quote(request.method),
                                 quote(request.path()), record.status);
  const auto add = [&](std::string_view name, std::string_view text) {
    if (!text.empty()) fmt::format_to(std::back_inserter(line), R"(,"{}":{})", name, quote(text));
  };
  add("error", record.error);
  add("trace_id", request.trace_id);
  add("route", record.route);
  add("team", record.team);
  add("key_id", record.key_id);
  add("model", record.model);
  add("fallback", record.fallback_reason);
  if (record.endpoint) add("namespace", record.endpoint->key.ns);
  if (record.endpoint) add("endpoint", record.endpoint->key.name);
  if (record.replica) add("replica", record.replica->name);
  add("reason", record.why_chosen);
  const SplitRecord& split = record.split;
  if (!split.reason.empty()) {
    fmt::format_to(std::back_inserter(line), R"(,"split":{},"split_reason":"{}")", split.is_split, split.reason);
  }
  if (split.replica) {
    add("prefill_replica", split.replica->name);
    fmt::format_to(std::back_inserter(line), R"(,"prefill_attempts":{})", split.attempts);
  }
  for (const auto& [name, time] : {std::pair("prefill", split.prefill_time),
                                   {"first_byte", record.first_byte},
                                   {"first_token", record.first_token}}) {
    if (time) fmt::format_to(std::back_inserter(line), R"(,"{}_ms":{:.3f})", name, milliseconds(*time));
  }
  fmt::format_to(std::back_inserter(line), R"(,"read_ms":{:.3f},"queue_ms":{:.3f},"total_ms":{:.3f},"attempts":{})",
                 milliseconds(record.reading), milliseconds(record.queued), milliseconds(record.total),
                 record.attempts);
  const Tokens& tokens = record.tokens;
  for (const auto& [name, count] :
       {std::pair("prompt", tokens.prompt), {"cached", tokens.cached}, {"output", tokens.output}}) {
    if (count) fmt::format_to(std::back_inserter(line), R"(,"{}_tokens":{})", name, *count);
  }
  return line + (tokens.is_estimated ? R"(,"tokens_estimated":true})" : "}") + '\n';
}

}  // namespace

Result<std::unique_ptr<AccessLog>> AccessLog::open(const std::string& path) {
  if (path == "-") return std::make_unique<AccessLog>(Descriptor(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)));
  Descriptor file = TRY(open_file(path, O_WRONLY | O_CREAT | O_APPEND, 0640));
  return std::make_unique<AccessLog>(std::move(file));
}

AccessLog::AccessLog(Descriptor output)
    : output_(std::move(output)), writer_([this](const std::stop_token& stop) { run(stop); }) {}

void AccessLog::on_finished(const Request& request, const RequestRecord& record) {
  const std::string line = format_line(request, record);
  const std::scoped_lock lock(mutex_);
  if (pending_.empty()) added_.notify_one();
  if (pending_.size() < max_pending_bytes) {
    pending_ += line;
  } else {
    ++dropped_;
  }
}

void AccessLog::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (added_.wait(lock, stop, [this] { return !pending_.empty(); })) {
    const std::string lines = std::exchange(pending_, {});
    lock.unlock();
    if (!write_all(output_.get(), lines, "the access log")) dropped_ += std::ranges::count(lines, '\n');
    sleep_for(batch_time, stop);
    lock.lock();
  }
}

}  // namespace davit::gateway
