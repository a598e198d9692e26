#include "gateway/picker/prefill_booking.hpp"

#include "gateway/dispatch/scheduling.hpp"

namespace davit::gateway::picker {
namespace {

// vLLM's decoder is called once prefill has ended, and opens a stream at once. No other response shows when that was.
routing::Request for_sidecar(const routing::Request& decode, const Replica& decoder) {
  routing::Request request = as_prefill(decode, decoder.revision);
  request.prefill = routing::Prefill::here;
  request.streamed = decode.streamed && decoder.spec.transfer.protocol == api::TransferProtocol::vllm;
  return request;
}

}  // namespace

PrefillBooking::PrefillBooking(http::EventLoop& loop, Pool& pool, const routing::Request& request,
                               const Replica& decoder, RequestRecord& record)
    : Watcher(loop), record_(record), request_(for_sidecar(request, decoder)), slot_(pool, request_) {}

void PrefillBooking::begin(Duration expected) {
  record_prefill_attempt(slot_, record_);
  began_ = Clock::now();
  if (!request_.streamed) wake_by(*began_ + expected);
}

// An error may be either engine's, so neither is blamed for it here.
void PrefillBooking::on_response(int status) {
  if (!began_) return;
  if (status / 100 == 2 && request_.streamed) {
    slot_.note_output();
    slot_.note_first_byte(routing::HealthSignal::success);
    record_.split.prefill_time = Clock::now() - *began_;
  }
  if (status < 400) slot_.note(routing::Usage{.output_tokens = 1});
  began_.reset();
  record_.split.replica_time = slot_.leave();
}

}  // namespace davit::gateway::picker
