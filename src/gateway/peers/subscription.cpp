#include "gateway/peers/subscription.hpp"

#include "base/log.hpp"
#include "gateway/peers/handshake.hpp"
#include "gateway/peers/peer_bookings.hpp"
#include "http/metrics_access.hpp"

namespace davit::gateway {
namespace {

// A closed port shows that a gateway has gone, unless something on the way has closed it. One that was heard so keeps
// its share for this long.
constexpr Duration presumed_gone_after = 10s;

// Code::not_found stands for a gateway that is not serving, and Code::unavailable for one that cannot be reached.
Error explain_answer(const http::Response& answer) {
  if (answer.ok()) return {Code::unavailable, "its stream ended"};
  if (answer.status == 401) return {Code::denied, "it refused this gateway's token"};
  if (answer.status == 404) return {Code::conflict, "it shares nothing, being an older release or no admin port"};
  if (answer.status == 503) return {Code::not_found, "it is starting"};
  return {Code::conflict, fmt::format("it answered {}: {}", answer.status, printable(shorten(trim(answer.body), 80)))};
}

bool is_peers_fault(const Error& error) {
  return error.code == Code::denied || error.code == Code::invalid || error.code == Code::too_large;
}

}  // namespace

PeerSubscription::PeerSubscription(PeerAddress address, Owner owner)
    : address_(std::move(address)),
      owner_(std::move(owner)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

PeerSubscription::Status PeerSubscription::status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

void PeerSubscription::run(const std::stop_token& stop) {
  for (Backoff pace(1ms, 20ms); !owner_.context.has_started();) {
    if (!sleep_for(pace.next(), stop)) return;
  }
  Backoff pauses(50ms, 1s);
  std::uint64_t calls = 0;
  for (TimePoint due; call_due_.wait(calls, due); due = Clock::now() + pauses.next()) {
    // Its history is not worth asking for while it is heard at another address.
    if (const std::string id = status().id; !id.empty() && !owner_.claim(id)) continue;
    const TimePoint began = Clock::now();
    const Error ending = call(stop);
    if (!stop.stop_requested()) note_ending(ending);
    if (Clock::now() - began > 5 * peer_silence_limit) pauses.reset();
  }
}

void PeerSubscription::note_ending(const Error& ending) {
  if (is_peers_fault(ending)) {
    const std::scoped_lock lock(mutex_);
    ++status_.faults;
  }
  const Standing standing = standing_after(ending);
  set_standing(standing);
  if (std::exchange(last_ending_, ending.message) == ending.message || ending.code == Code::already_exists) return;
  log::write(standing == Standing::absent ? log::Level::info : log::Level::warning,
             fmt::format("{} the peer at {}: {}", is_peers_fault(ending) ? "dropped" : "not hearing",
                         address_.admin.text(), ending.message));
}

Error PeerSubscription::call(const std::stop_token& stop) {
  const std::string nonce = to_hex(random_bytes(16));
  http::Headers headers{{std::string(peer_nonce_header), nonce},
                        {std::string(peer_id_header), owner_.context.id},
                        {std::string(peer_address_header), owner_.own_address},
                        {"Connection", "close"}};
  headers.emplace_back(peer_proof_header, caller_proof(address_.token, headers));

  std::shared_ptr<void> claim;
  PeerBookings bookings(owner_.context);
  PeerMessageReader reader;
  const auto take = [&](PeerMessage& message) -> Result<> {
    TRY(bookings.apply(message));
    has_left_ = message.is_leaving;
    if (has_left_) return fail(Code::not_found, "it has stopped");
    if (message.ends_history && status().standing != Standing::heard) {
      set_standing(Standing::heard);
      last_ending_.clear();
      log::info("hearing the peer at {}", address_.admin.text());
    }
    return {};
  };
  const auto read = [&](const http::Response& head, std::string_view piece) -> Result<> {
    if (!claim) {
      const std::string id = TRY(identify(head, nonce));
      claim = owner_.claim(id);
      const std::scoped_lock lock(mutex_);
      status_.id = id;
      if (!claim) return fail(Code::already_exists, "it is heard at another address");
    }
    return reader.read(piece, Clock::now(), take);
  };
  const Result<http::Response> answer =
      transport_.send({.url = fmt::format("http://{}{}", address_.admin.text(), peer_stream_path),
                       .headers = std::move(headers),
                       .timeout = peer_silence_limit,
                       .stop = stop,
                       .sink = read});
  // Its share must be set aside before its bookings are given back.
  if (status().standing == Standing::heard && !has_left_) set_standing(Standing::unheard);
  return answer ? explain_answer(*answer) : answer.error();
}

Result<std::string> PeerSubscription::identify(const http::Response& head, std::string_view nonce) const {
  const std::string_view id = head.header(peer_id_header);
  if (http::matches_secret(head.header(peer_proof_header), answer_proof(address_.token, nonce, id))) {
    return std::string(id);
  }
  return fail(Code::denied, "it does not know the token");
}

PeerSubscription::Standing PeerSubscription::standing_after(const Error& ending) const {
  if (ending.code == Code::not_found || ending.code == Code::already_exists) return Standing::absent;
  if (ending.code != Code::unavailable) return Standing::unheard;
  if (has_left_) return Standing::absent;
  const Status known = status();
  if (!known.id.empty() && Clock::now() < known.heard_at + presumed_gone_after) return Standing::unheard;
  const Result<Descriptor> connected = http::connect_to(address_.admin, peer_silence_limit / 4);
  return failed_with(connected, Code::not_found) ? Standing::absent : Standing::unheard;
}

void PeerSubscription::set_standing(Standing standing) {
  {
    const std::scoped_lock lock(mutex_);
    if (status_.standing == Standing::heard || standing == Standing::heard) status_.heard_at = Clock::now();
    if (std::exchange(status_.standing, standing) == standing) return;
  }
  owner_.on_change();
}

}  // namespace davit::gateway
