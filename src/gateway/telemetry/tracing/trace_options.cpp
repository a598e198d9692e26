#include "gateway/telemetry/tracing/trace_options.hpp"

#include "base/encoding.hpp"
#include "base/version.hpp"
#include "http/address.hpp"

namespace davit::gateway::tracing {
namespace {

struct Variable {
  std::string name;
  std::string value{trim(environment(name.c_str()))};

  [[nodiscard]] Result<std::string> one_of(const Strings& choices) const {
    if (value.empty()) return choices.front();
    if (std::ranges::count(choices, lowercase(value)) > 0) return lowercase(value);
    return fail(Code::invalid, "{} holds \"{}\"", name, value).next_step("write one of {}", join(choices, ", "));
  }

  template <class Number>
  [[nodiscard]] Result<Number> number(Number fallback, Number least, Number most) const {
    const std::optional<Number> parsed = value.empty() ? fallback : parse_number<Number>(value);
    if (parsed >= least && parsed <= most) return *parsed;
    return fail(Code::invalid, "{} holds \"{}\"", name, value).next_step("write a number from {} to {}", least, most);
  }

  // A value may be a secret, so no message repeats one.
  [[nodiscard]] Result<StringMap> pairs() const {
    StringMap all;
    for (const std::string_view item : split(value, ',')) {
      if (trim(item).empty()) continue;
      if (!item.contains('=')) return fail(Code::invalid, "{} is not a list like NAME=VALUE,NAME=VALUE", name);
      all[std::string(trim(cut(item, '=').first))] = percent_decode(trim(cut(item, '=').second));
    }
    return all;
  }

  [[nodiscard]] Result<std::string> file() const {
    Result<std::string> text = value.empty() ? "" : read_file(value);
    if (!text) return fail(text.error()).within(name);
    return text;
  }
};

// The one for traces comes before the one for all signals.
Variable exporter(std::string_view name) {
  Variable own{fmt::format("OTEL_EXPORTER_OTLP_TRACES_{}", name)};
  return own.value.empty() ? Variable{fmt::format("OTEL_EXPORTER_OTLP_{}", name)} : own;
}

Result<std::string> collector_url(bool uses_grpc) {
  const Variable endpoint = exporter("ENDPOINT");
  std::string url = endpoint.value;
  if (url.empty()) url = uses_grpc ? "http://localhost:4317" : "http://localhost:4318";
  if (uses_grpc && !url.contains("://")) {
    url.insert(0, lowercase(exporter("INSECURE").value) == "true" ? "http://" : "https://");
  }
  const Result<http::Url> parsed = http::parse_url(url);
  if (!parsed) return fail(parsed.error()).within(endpoint.name);
  if (uses_grpc) return parsed->origin() + "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
  if (endpoint.name.contains("TRACES")) return url;
  return url + (url.ends_with('/') ? "v1/traces" : "/v1/traces");
}

Result<> read_exporter(Options& options) {
  options.uses_grpc = TRY(exporter("PROTOCOL").one_of({"http/protobuf", "grpc"})) == "grpc";
  options.url = TRY(collector_url(options.uses_grpc));
  options.compresses = TRY(exporter("COMPRESSION").one_of({"none", "gzip"})) == "gzip";
  for (const auto& [name, value] : TRY(exporter("HEADERS").pairs())) options.headers.emplace_back(name, value);
  options.timeout = TRY(exporter("TIMEOUT").number(10'000, 1, 600'000)) * 1ms;
  options.transport.authority = TRY(exporter("CERTIFICATE").file());
  options.transport.certificate = TRY(exporter("CLIENT_CERTIFICATE").file());
  options.transport.key = TRY(exporter("CLIENT_KEY").file());
  options.delay = TRY(Variable{"OTEL_BSP_SCHEDULE_DELAY"}.number(5000, 1, 600'000)) * 1ms;
  options.max_queued = TRY(Variable{"OTEL_BSP_MAX_QUEUE_SIZE"}.number<size_t>(options.max_queued, 1, 1'000'000));
  options.max_batch = TRY(Variable{"OTEL_BSP_MAX_EXPORT_BATCH_SIZE"}.number<size_t>(options.max_batch, 1, 1'000'000));
  options.max_batch = std::min(options.max_batch, options.max_queued);
  return {};
}

Result<> read_sampler(Options& options) {
  const std::string sampler = TRY(
      Variable{"OTEL_TRACES_SAMPLER"}.one_of({"parentbased_always_on", "parentbased_always_off",
                                              "parentbased_traceidratio", "always_on", "always_off", "traceidratio"}));
  options.follows_parent = sampler.starts_with("parentbased");
  if (sampler.ends_with("off")) options.ratio = 0;
  if (sampler.ends_with("ratio")) options.ratio = TRY(Variable{"OTEL_TRACES_SAMPLER_ARG"}.number(1.0, 0.0, 1.0));
  return {};
}

}  // namespace

Result<std::optional<Options>> Options::from_environment() {
  const Variable chosen{"OTEL_TRACES_EXPORTER"};
  const bool is_asked_for = !chosen.value.empty() || !exporter("ENDPOINT").value.empty();
  if (!is_asked_for || lowercase(Variable{"OTEL_SDK_DISABLED"}.value) == "true") return std::nullopt;
  if (TRY(chosen.one_of({"otlp", "none"})) == "none") return std::nullopt;

  Options options;
  TRY(read_exporter(options));
  TRY(read_sampler(options));
  const std::string content = TRY(Variable{"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"}.one_of(
      {"false", "true", "no_content", "span_only", "event_only", "span_and_event"}));
  options.captures_content = content == "true" || content.starts_with("span");
  options.resource = TRY(Variable{"OTEL_RESOURCE_ATTRIBUTES"}.pairs());
  if (const Variable name{"OTEL_SERVICE_NAME"}; !name.value.empty()) options.resource["service.name"] = name.value;
  options.resource.insert({{"service.name", "davit"}, {"service.version", std::string(version())}});
  if (const Variable pod{"POD_NAME"}; !pod.value.empty()) options.resource.emplace("service.instance.id", pod.value);
  return options;
}

}  // namespace davit::gateway::tracing
