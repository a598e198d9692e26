#include "api/capture.hpp"

#include <algorithm>

namespace davit::api {
namespace {

Strings media_types(const Json& tier, std::string_view list) {
  Strings types = strings_at(member(tier, "captureContentTypeHeader"), list);
  for (std::string& type : types) type = lowercase(trim(cut(type, ';').first));
  return types;
}

TierSettings read_tier(const Json& tier) {
  const Json::array_t& options = list_at(tier, "captureOptions");
  const auto takes = [&](std::string_view mode) {
    return options.empty() || !find_item(options, "captureMode", mode).is_null();
  };
  TierSettings settings{.enabled = flag_at(tier, "enabled"),
                        .percent = static_cast<int>(integer_at(tier, "initialSamplingPercentage", 100)),
                        .takes_input = takes("Input"),
                        .takes_output = takes("Output"),
                        .csv_types = media_types(tier, "csvContentTypes"),
                        .json_types = media_types(tier, "jsonContentTypes"),
                        .kms_key = text_at(tier, "kmsKeyId")};
  if (const auto most = integer_at(tier, "payloadConfig.maxPayloadSizeKB"); most > 0) {
    settings.max_payload_bytes = most << 10;
  }
  return settings;
}

}  // namespace

std::optional<Capture> read_capture(const Json& spec) {
  const Json& config = member(spec, "dataCapture");
  TierSettings pod = read_tier(member(config, "modelPod"));
  pod.batch_size = integer_at(config, "modelPod.bufferConfig.batchSize", 10);
  pod.flush_interval = 1s * integer_at(config, "modelPod.bufferConfig.flushIntervalSeconds", 60);
  Capture capture{
      .uri = text_at_or(config, "s3Uri", capture_uri_beside(text_at(spec, "tlsConfig.tlsCertificateOutputS3Uri"))),
      .by_tier = {read_tier(member(config, "sagemakerEndpoint")), read_tier(member(config, "loadBalancer")), pod}};
  if (std::ranges::none_of(capture.by_tier, &TierSettings::enabled)) return std::nullopt;
  return capture;
}

std::string capture_uri_beside(std::string_view certificate_uri) {
  constexpr std::string_view scheme = "s3://";
  if (!certificate_uri.starts_with(scheme)) return {};
  return fmt::format("{}{}/data-capture", scheme, cut(certificate_uri.substr(scheme.size()), '/').first);
}

std::string write_capture_report(const CaptureReport& report) {
  Json entries = Json::object();
  for (const auto& [key, condition] : report) {
    entries[key.text()] = {{"holds", condition.holds}, {"reason", condition.reason}, {"message", condition.message}};
  }
  return to_text(entries);
}

CaptureReport read_capture_report(std::string_view text) {
  const Json entries = parse_json(text).value_or(Json());
  CaptureReport report;
  for (const auto& [key, entry] : members_at(entries)) {
    const auto [ns, name] = cut(key, '/');
    report[{std::string(ns), std::string(name)}] = {std::string(capture_condition), flag_at(entry, "holds"),
                                                    text_at(entry, "reason"), text_at(entry, "message")};
  }
  return report;
}

}  // namespace davit::api
