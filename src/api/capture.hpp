// What an endpoint's dataCapture asks to have recorded, and how gateways tell the operator what became of it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/object.hpp"

namespace davit::api {

enum class CaptureTier : std::uint8_t { sagemaker, load_balancer, pod };
inline constexpr std::array tiers{CaptureTier::sagemaker, CaptureTier::load_balancer, CaptureTier::pod};

struct TierSettings {
  bool enabled = false;
  int percent = 100;
  bool takes_input = true;
  bool takes_output = true;
  // Payloads of these media types, in lower case, are kept as text.
  Strings csv_types;
  Strings json_types;
  size_t max_payload_bytes = SIZE_MAX;
  // Only the pod tier has fields for these two.
  size_t batch_size = 1000;
  Duration flush_interval = 10s;
  std::string kms_key;

  bool operator==(const TierSettings&) const = default;
};

struct Capture {
  // From s3Uri, or else below the certificate's bucket. Empty if there is neither.
  std::string uri;
  std::array<TierSettings, tiers.size()> by_tier;

  [[nodiscard]] const TierSettings& operator[](CaptureTier tier) const { return by_tier[std::to_underlying(tier)]; }
  bool operator==(const Capture&) const = default;
};

// Empty unless some tier is enabled.
std::optional<Capture> read_capture(const Json& spec);
// Where records go when only a place for certificates is known. Empty if that is.
std::string capture_uri_beside(std::string_view certificate_uri);

// The variable in which HyperPod names the place for endpoints that name none.
inline constexpr const char* default_certificate_uri_variable = "TLS_CERTIFICATE_OUTPUT_S3URI";

inline constexpr std::string_view capture_condition = "DataCaptured";
// In a gateway's registration.
inline constexpr std::string_view capture_report_entry = "capture";

using CaptureReport = std::map<ObjectKey, Condition>;

std::string write_capture_report(const CaptureReport& report);
CaptureReport read_capture_report(std::string_view text);

}  // namespace davit::api
