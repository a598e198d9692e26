#include "gateway/telemetry/tracing/tracer.hpp"

#include <random>

#include "base/encoding.hpp"
#include "gateway/telemetry/usage/usage_counter.hpp"

namespace davit::gateway::tracing {
namespace {

constexpr size_t max_state_bytes = 512;

// "VERSION-TRACE-SPAN-FLAGS", in 2, 32, 16 and 2 digits.
struct TraceParent {
  static constexpr size_t length = 55;

  std::string_view text;

  [[nodiscard]] std::string_view trace_id() const { return text.substr(3, 32); }
  [[nodiscard]] std::string_view span_id() const { return text.substr(36, 16); }
  [[nodiscard]] bool is_sampled() const { return std::string_view("13579bdf").contains(text[length - 1]); }

  // A later version may have more fields.
  [[nodiscard]] bool is_valid() const {
    if (text.size() < length || (text.size() > length && (text.starts_with("00") || text[length] != '-'))) return false;
    for (size_t i = 0; i < length; ++i) {
      const bool is_digit = (text[i] >= '0' && text[i] <= '9') || (text[i] >= 'a' && text[i] <= 'f');
      if (i == 2 || i == 35 || i == 52 ? text[i] != '-' : !is_digit) return false;
    }
    const auto is_zero = [](std::string_view id) { return id.find_first_not_of('0') == std::string_view::npos; };
    return !text.starts_with("ff") && !is_zero(trace_id()) && !is_zero(span_id());
  }
};

// Sixteen of them.
void write_random_digits(char* digits) {
  thread_local std::mt19937_64 generator(std::hash<std::string>()(random_bytes(16)));
  std::uint64_t bits = generator();
  for (int i = 0; i < 16; ++i, bits >>= 4) digits[i] = "0123456789abcdef"[bits & 15];
}

// By the id's last 56 bits, so that all who sample at one ratio keep the same traces.
bool is_within_ratio(std::string_view trace_id, double ratio) {
  std::uint64_t randomness = 0;
  std::from_chars(trace_id.end() - 14, trace_id.end(), randomness, 16);
  return ratio > 0 && static_cast<double>(randomness) >= (1 - ratio) * 0x1p56;
}

Json attributes_of(const Request& request, const RequestRecord& record) {
  Json found{{"gen_ai.provider.name", "davit"},          {"http.request.method", request.method},
             {"url.path", shorten(request.path(), 256)}, {"http.response.status_code", record.status},
             {"davit.request_id", request.id},           {"davit.queue_seconds", to_seconds(record.queued)},
             {"davit.attempts", record.attempts}};
  set_unless_empty(found, "davit.team", record.team);
  set_unless_empty(found, "davit.key_id", record.key_id);
  set_unless_empty(found, "davit.reason", record.why_chosen);
  if (record.endpoint) set_unless_empty(found, "davit.endpoint", record.endpoint->key.text());
  if (record.replica) {
    found.update({{"davit.replica", record.replica->name},
                  {"server.address", record.replica->spec.address.host},
                  {"server.port", record.replica->spec.address.port}});
  }
  const SplitRecord& split = record.split;
  if (!split.reason.empty()) found.update({{"davit.split", split.is_split}, {"davit.split_reason", split.reason}});
  if (split.replica) found["davit.prefill_replica"] = split.replica->name;
  if (split.prefill_time) found["davit.prefill_seconds"] = to_seconds(*split.prefill_time);
  if (record.first_token) found["gen_ai.response.time_to_first_chunk"] = to_seconds(*record.first_token);
  if (record.tokens.total() == 0) return found;
  const usage::Counts used = usage_of(record);
  found.update({{"gen_ai.usage.input_tokens", used.prompt_tokens}, {"gen_ai.usage.output_tokens", used.output_tokens}});
  if (record.tokens.cached) found["gen_ai.usage.cache_read.input_tokens"] = used.cached_tokens;
  if (used.gpu_seconds > 0) found["davit.gpu_seconds"] = used.gpu_seconds;
  if (used.cost > 0) found["davit.cost"] = used.cost;
  return found;
}

}  // namespace

std::string Tracer::begin(std::string_view parent, std::string_view state, Request& request,
                          RequestRecord& record) const {
  const TraceParent callers{parent};
  const bool has_parent = callers.is_valid();
  std::string text = "00-00000000000000000000000000000000-0000000000000000-00";
  if (has_parent) callers.trace_id().copy(&text[3], 32);
  if (!has_parent) {
    write_random_digits(&text[3]);
    write_random_digits(&text[19]);
  }
  write_random_digits(&text[36]);
  const TraceParent own{text};
  const bool is_sampled =
      has_parent && options_.follows_parent ? callers.is_sampled() : is_within_ratio(own.trace_id(), options_.ratio);
  if (!is_sampled) return text;

  text.back() = '1';
  request.trace_id = own.trace_id();
  record.span = std::make_shared<Span>(Span{.trace_id = request.trace_id,
                                            .id = std::string(own.span_id()),
                                            .captures_content = options_.captures_content,
                                            .name = shorten(request.method, 16),
                                            .began = request.began,
                                            .began_at = WallClock::now() - (Clock::now() - request.began)});
  if (has_parent) record.span->parent_id = callers.span_id();
  if (has_parent && state.size() <= max_state_bytes) record.span->trace_state = state;
  return text;
}

void Tracer::on_finished(const Request& request, const RequestRecord& record) {
  if (!record.span) return;
  Span& span = *record.span;
  span.length = record.total;
  span.attributes.update(attributes_of(request, record));
  span.has_failed = usage_of(record).errors > 0;
  if (span.has_failed) {
    span.attributes["error.type"] = record.error.empty() ? std::to_string(record.status) : std::string(record.error);
  }
  if (record.first_token) span.events.push_back({"davit.first_token", request.began + *record.first_token});
  exporter_.add(record.span);
}

}  // namespace davit::gateway::tracing
