#include "gateway/telemetry/capture/capture_buffer.hpp"

#include <random>

namespace davit::gateway::capture {
namespace {

// One draw serves both tiers, so that the smaller sample is part of the larger.
std::vector<api::CaptureTier> sample_tiers(const api::Capture& capture, const Request& request) {
  thread_local std::minstd_rand random(std::random_device{}());
  const int draw = std::uniform_int_distribution(0, 99)(random);
  std::vector<api::CaptureTier> tiers;
  for (const api::CaptureTier tier : {api::CaptureTier::sagemaker, api::CaptureTier::pod}) {
    const bool is_seen = tier == api::CaptureTier::pod || request.dialect != Dialect::openai;
    if (is_seen && capture[tier].enabled && draw < capture[tier].percent) tiers.push_back(tier);
  }
  return tiers;
}

}  // namespace

std::unique_ptr<CaptureBuffer> CaptureBuffer::begin(Recorder& recorder, const EndpointPtr& endpoint,
                                                    const Request& request, std::string_view body,
                                                    std::string_view answer_type) {
  std::vector<api::CaptureTier> tiers = sample_tiers(*endpoint->capture, request);
  if (tiers.empty()) return nullptr;
  auto buffer = std::make_unique<CaptureBuffer>(
      recorder, CapturedRequest{.endpoint = endpoint,
                                .tiers = std::move(tiers),
                                .time = WallClock::now() - (Clock::now() - request.began),
                                .inference_id = std::string(request.field("x-amzn-sagemaker-inference-id")),
                                .input = {.content_type = request.content_type},
                                .output = {.content_type = std::string(answer_type)}});
  buffer->add(body, buffer->max_input_, buffer->captured_.input);
  return buffer;
}

CaptureBuffer::CaptureBuffer(Recorder& recorder, CapturedRequest captured)
    : recorder_(recorder), captured_(std::move(captured)) {
  for (const api::CaptureTier tier : captured_.tiers) {
    const api::TierSettings& settings = (*captured_.endpoint->capture)[tier];
    if (settings.takes_input) max_input_ = std::max(max_input_, settings.max_payload_bytes);
    if (settings.takes_output) max_output_ = std::max(max_output_, settings.max_payload_bytes);
  }
  is_given_up_ = !recorder_.reserve(captured_.memory());
  if (is_given_up_) recorder_.give_up(captured_, 0);
}

CaptureBuffer::~CaptureBuffer() {
  if (is_given_up_) return;
  if (is_kept_) {
    recorder_.submit(std::move(captured_));
  } else {
    recorder_.release(captured_.memory());
  }
}

void CaptureBuffer::add(std::string_view bytes, size_t most, Payload& to) {
  if (is_given_up_) return;
  to.whole_size += bytes.size();
  bytes = bytes.substr(0, most - to.bytes.size());
  if (recorder_.reserve(bytes.size())) {
    to.bytes += bytes;
    return;
  }
  is_given_up_ = true;
  recorder_.give_up(captured_, captured_.memory());
  for (Payload* payload : {&captured_.input, &captured_.output}) std::string().swap(payload->bytes);
}

}  // namespace davit::gateway::capture
