#include "gateway/telemetry/tracing/exporter.hpp"

#include <otlp.pb.h>

#include "base/gzip.hpp"
#include "base/log.hpp"
#include "base/version.hpp"

namespace davit::gateway::tracing {
namespace {

constexpr size_t max_queued_bytes = size_t{32} << 20;
// Collectors take 4 MiB over gRPC.
constexpr size_t max_batch_bytes = size_t{3} << 20;
constexpr int max_tries = 4;
constexpr Duration farewell_timeout = 2s;

// Protocol buffers' strings must be UTF-8, and a collector may refuse a whole batch for one that is not.
std::string as_utf8(const std::string& text) {
  const bool is_ascii = std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
  return is_ascii ? text : Json::parse(to_text(text)).get<std::string>();
}

void write_value(const Json& value, otlp::Value& wire) {
  if (value.is_string()) wire.set_string_value(as_utf8(text_at(value)));
  if (value.is_boolean()) wire.set_bool_value(value.get<bool>());
  if (value.is_number_integer()) wire.set_int_value(value.get<std::int64_t>());
  if (value.is_number_float()) wire.set_double_value(value.get<double>());
  for (const Json& item : list_at(value)) write_value(item, *wire.mutable_array_value()->add_values());
}

void write_attributes(const Json& attributes, auto& wire) {
  for (const auto& [name, value] : members_at(attributes)) {
    otlp::Attribute& attribute = *wire.add_attributes();
    attribute.set_key(as_utf8(name));
    write_value(value, *attribute.mutable_value());
  }
}

std::string bytes_of(std::string_view hex) {
  std::string bytes(hex.size() / 2, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::from_chars(&hex[2 * i], &hex[2 * i] + 2, reinterpret_cast<unsigned char&>(bytes[i]), 16);
  }
  return bytes;
}

void write_span(const Span& span, otlp::Span& wire) {
  const auto stamp = [&](TimePoint time) { return (span.began_at + (time - span.began)).time_since_epoch() / 1ns; };
  wire.set_trace_id(bytes_of(span.trace_id));
  wire.set_span_id(bytes_of(span.id));
  wire.set_parent_span_id(bytes_of(span.parent_id));
  wire.set_trace_state(as_utf8(span.trace_state));
  wire.set_name(as_utf8(span.name));
  wire.set_kind(otlp::Span::CLIENT);
  wire.set_start_time_unix_nano(stamp(span.began));
  wire.set_end_time_unix_nano(stamp(span.began + span.length));
  write_attributes(span.attributes, wire);
  write_attributes(span.read_bodies(), wire);
  for (const Span::Event& event : span.events) {
    otlp::Span::Event& item = *wire.add_events();
    item.set_time_unix_nano(stamp(event.time));
    item.set_name(std::string(event.name));
    write_attributes(event.attributes, item);
  }
  if (span.has_failed) wire.mutable_status()->set_code(otlp::Span::Status::FAILED);
}

http::Request request_for(const Options& options, std::string message) {
  http::Request request{.method = "POST", .url = options.url, .headers = options.headers};
  request.headers.emplace_back("Content-Type", options.uses_grpc ? "application/grpc" : "application/x-protobuf");
  if (options.compresses) {
    message = gzip(message);
    request.headers.emplace_back(options.uses_grpc ? "Grpc-Encoding" : "Content-Encoding", "gzip");
  }
  if (options.uses_grpc) {
    request.headers.emplace_back("TE", "trailers");
    request.body = options.compresses ? '\1' : '\0';
    for (int shift = 24; shift >= 0; shift -= 8) request.body += static_cast<char>(message.size() >> shift);
  }
  request.body += message;
  return request;
}

// OTLP says which failures may be tried again.
Result<> check_answer(const http::Response& answer, bool uses_grpc) {
  if (!answer.ok()) {
    const bool may_pass = answer.status == 429 || (answer.status >= 502 && answer.status <= 504);
    return fail(may_pass ? Code::unavailable : Code::invalid, "the collector answered {}", answer.status);
  }
  const std::string_view status = answer.header("grpc-status");
  if (!uses_grpc || status == "0") return {};
  return fail(status == "14" ? Code::unavailable : Code::invalid, "the collector answered with the gRPC status {}: {}",
              status, shorten(answer.header("grpc-message"), 200));
}

http::ClientOptions transport_for(const Options& options) {
  http::ClientOptions transport = options.transport;
  transport.http2_only = options.uses_grpc;
  return transport;
}

}  // namespace

Exporter::Exporter(const Options& options)
    : options_(options),
      transport_(transport_for(options)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Exporter::add(std::shared_ptr<const Span> span) {
  const std::scoped_lock lock(mutex_);
  if (queue_.size() >= options_.max_queued || queued_bytes_ >= max_queued_bytes) {
    ++dropped_;
    return;
  }
  queued_bytes_ += span->bytes();
  queue_.push_back(std::move(span));
  if (queue_.size() == options_.max_batch || queued_bytes_ >= max_batch_bytes) filled_.notify_one();
}

Exporter::Batch Exporter::next_batch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  filled_.wait_for(lock, stop, options_.delay,
                   [this] { return queue_.size() >= options_.max_batch || queued_bytes_ >= max_batch_bytes; });
  Batch batch;
  for (size_t bytes = 0; !queue_.empty() && batch.size() < options_.max_batch && bytes < max_batch_bytes;) {
    bytes += queue_.front()->bytes();
    queued_bytes_ -= queue_.front()->bytes();
    batch.push_back(std::move(queue_.front()));
    queue_.pop_front();
  }
  return batch;
}

void Exporter::run(const std::stop_token& stop) {
  Batch batch;
  bool is_failing = false;
  while (!stop.stop_requested() && (batch = next_batch(stop), !stop.stop_requested())) {
    if (batch.empty()) continue;
    Result<> sent = send(batch, options_.timeout, stop);
    Backoff backoff(1s, 8s);
    for (int tries = 1; !sent && sent.error().retryable() && tries < max_tries; ++tries) {
      if (sleep_for(backoff.next(), stop)) sent = send(batch, options_.timeout, stop);
    }
    if (!sent && stop.stop_requested()) break;
    (sent ? exported_ : dropped_) += std::exchange(batch, {}).size();
    if (!std::exchange(is_failing, !sent) && !sent) log::warning("traces are being lost: {}", sent.error().text());
  }
  const TimePoint end = Clock::now() + farewell_timeout;
  if (batch.empty()) batch = next_batch(stop);
  while (!batch.empty() && Clock::now() < end && send(batch, end - Clock::now(), {})) batch = next_batch(stop);
}

Result<> Exporter::send(const Batch& batch, Duration timeout, const std::stop_token& stop) const {
  otlp::ExportRequest wire;
  write_attributes(options_.resource, *wire.mutable_resource_spans()->mutable_resource());
  otlp::ScopeSpans& spans = *wire.mutable_resource_spans()->mutable_scope_spans();
  spans.mutable_scope()->set_name("davit");
  spans.mutable_scope()->set_version(std::string(version()));
  for (const auto& span : batch) write_span(*span, *spans.add_spans());

  http::Request request = request_for(options_, wire.SerializeAsString());
  request.timeout = timeout;
  request.stop = stop;
  // Debian 12's libcurl fails the second call on a connection that began as HTTP/2 without TLS.
  std::optional<http::Client> fresh;
  const http::Client& transport = options_.uses_grpc ? fresh.emplace(transport_for(options_)) : transport_;
  return check_answer(TRY(transport.send(request)), options_.uses_grpc);
}

void Exporter::write(metrics::TextEncoder& page) const {
  page.counter("davit_spans_exported_total", "Spans that the collector has taken.")
      .sample({}, static_cast<double>(exported_));
  page.counter("davit_spans_dropped_total", "Spans that it did not take, or that found the queue full.")
      .sample({}, static_cast<double>(dropped_));
}

}  // namespace davit::gateway::tracing
