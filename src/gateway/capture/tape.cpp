#include "gateway/capture/tape.hpp"

#include <random>

namespace davit::gateway::capture {
namespace {

// One draw serves both tiers, so that the smaller sample is part of the larger.
std::vector<api::Tier> sample_tiers(const api::Capture& capture, const Request& request) {
  thread_local std::minstd_rand random(std::random_device{}());
  const int draw = std::uniform_int_distribution(0, 99)(random);
  std::vector<api::Tier> tiers;
  for (const api::Tier tier : {api::Tier::sagemaker, api::Tier::pod}) {
    const bool is_seen = tier == api::Tier::pod || request.dialect != Dialect::plain;
    if (is_seen && capture[tier].enabled && draw < capture[tier].percent) tiers.push_back(tier);
  }
  return tiers;
}

}  // namespace

std::unique_ptr<Tape> Tape::begin(Recorder& recorder, const Endpoint& endpoint, const Request& request,
                                  std::string_view body, std::string_view answer_type) {
  std::vector<api::Tier> tiers = sample_tiers(*endpoint->capture, request);
  if (tiers.empty()) return nullptr;
  auto tape = std::make_unique<Tape>(
      recorder, Exchange{.endpoint = endpoint,
                         .tiers = std::move(tiers),
                         .time = WallClock::now() - (Clock::now() - request.began),
                         .inference_id = std::string(request.field("x-amzn-sagemaker-inference-id")),
                         .input = {.content_type = request.content_type},
                         .output = {.content_type = std::string(answer_type)}});
  tape->add(body, tape->max_input_, tape->exchange_.input);
  return tape;
}

Tape::Tape(Recorder& recorder, Exchange exchange) : recorder_(recorder), exchange_(std::move(exchange)) {
  for (const api::Tier tier : exchange_.tiers) {
    const api::TierSettings& settings = (*exchange_.endpoint->capture)[tier];
    if (settings.takes_input) max_input_ = std::max(max_input_, settings.max_payload_bytes);
    if (settings.takes_output) max_output_ = std::max(max_output_, settings.max_payload_bytes);
  }
  is_given_up_ = !recorder_.reserve(exchange_.memory());
  if (is_given_up_) recorder_.give_up(exchange_, 0);
}

Tape::~Tape() {
  if (is_given_up_) return;
  if (is_kept_) {
    recorder_.submit(std::move(exchange_));
  } else {
    recorder_.release(exchange_.memory());
  }
}

void Tape::add(std::string_view bytes, size_t most, Payload& to) {
  if (is_given_up_) return;
  to.whole_size += bytes.size();
  bytes = bytes.substr(0, most - to.bytes.size());
  if (recorder_.reserve(bytes.size())) {
    to.bytes += bytes;
    return;
  }
  is_given_up_ = true;
  recorder_.give_up(exchange_, exchange_.memory());
  for (Payload* payload : {&exchange_.input, &exchange_.output}) std::string().swap(payload->bytes);
}

}  // namespace davit::gateway::capture
