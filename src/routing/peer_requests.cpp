#include "routing/peer_requests.hpp"

namespace davit::routing {
namespace {

size_t size_of(const Fingerprint& prompt) { return std::span(prompt.blocks()).size_bytes(); }

size_t size_of(const Queued& queued) {
  return sizeof queued + sizeof(RequestQueue::Place) + size_of(queued.prompt) + std::span(queued.subset).size_bytes() +
         queued.model.size() + (3 * queued.team.size());
}

void end_prefill(ActiveRequest& active, bool is_answer, TimePoint at) {
  active.choice.replica->note_first_byte(*active.request, active.booking, is_answer, at);
}

}  // namespace

void PeerRequests::apply(std::uint64_t peer, std::span<Update> updates, TimePoint now) {
  Peer& known = peers_[peer];
  for (Update& update : updates) apply(known, update, now);
  if (known.requests.empty()) peers_.erase(peer);
  // Between two updates, a place may seem free that the peer has filled already.
  router_.advance(now);
}

void PeerRequests::apply(Peer& peer, Update& update, TimePoint now) {
  auto* const queued = std::get_if<Queued>(&update.change);
  const auto* const dispatched = std::get_if<Dispatched>(&update.change);
  auto found = peer.requests.find(update.request);
  const bool is_new = found == peer.requests.end();
  if (is_new) {
    if (queued == nullptr && dispatched == nullptr) return;
    found = peer.requests.try_emplace(update.request).first;
    found->second.request = &found->second.facts;
    found->second.is_peers = true;
    router_.collisions_.note_peer_arrival(update.at);
  }
  Mirrored& mirrored = found->second;
  const auto resize = [&](size_t bytes) { peer.bytes += bytes - std::exchange(mirrored.bytes, bytes); };

  if (queued != nullptr && is_new) {
    resize(sizeof mirrored + size_of(*queued));
    enqueue(mirrored, std::move(*queued), update.at);
  } else if (dispatched != nullptr && !std::exchange(mirrored.is_dispatched, true)) {
    resize(sizeof mirrored + sizeof update + size_of(dispatched->prompt));
    book(mirrored, update, now);
  } else if (const auto* first = std::get_if<FirstByte>(&update.change)) {
    if (!mirrored.is_dispatched || std::exchange(mirrored.has_first_byte, true) || mirrored.unbooked) return;
    if (mirrored.choice.replica != nullptr) end_prefill(mirrored, first->is_answer, update.at);
  } else if (const auto* ended = std::get_if<Ended>(&update.change)) {
    router_.release(mirrored, ended->usage, update.at);
    resize(0);
    peer.requests.erase(found);
  }
}

void PeerRequests::enqueue(Mirrored& mirrored, Queued queued, TimePoint arrived) {
  mirrored.queued = std::make_unique<Queued>(std::move(queued));
  Queued& kept = *mirrored.queued;
  mirrored.facts = {.prompt = std::move(kept.prompt),
                    .tokens = kept.tokens,
                    .streamed = kept.streamed,
                    .prefill = kept.prefill,
                    .model = kept.model,
                    .session = kept.session,
                    .priority = kept.priority,
                    .team = kept.team,
                    .group = kept.group,
                    .revision = kept.revision,
                    .subset = kept.subset};
  mirrored.arrived = arrived;
  mirrored.stamp = kept.stamp;
  router_.enqueue(mirrored, kept.delay, kept.cost);
}

void PeerRequests::book(Mirrored& mirrored, Update& dispatch, TimePoint now) {
  router_.count_turn(mirrored, now);
  mirrored.facts = {};
  mirrored.queued.reset();
  auto& dispatched = std::get<Dispatched>(dispatch.change);
  const auto replica = replicas_.find(dispatched.replica);
  if (replica == replicas_.end()) {
    mirrored.unbooked = std::make_unique<Update>(std::move(dispatch));
    return;
  }
  mirrored.facts = {.prompt = std::move(dispatched.prompt),
                    .tokens = dispatched.tokens,
                    .streamed = dispatched.streamed,
                    .prefill = dispatched.prefill};
  router_.book(mirrored, {replica->second, dispatched.uncached_tokens, {}, dispatched.saved_tokens}, dispatch.at);
  if (mirrored.has_first_byte) end_prefill(mirrored, false, now);
}

void PeerRequests::forget(std::uint64_t peer, TimePoint now) {
  for (auto& [id, mirrored] : peers_[peer].requests) router_.release(mirrored, std::nullopt, now);
  peers_.erase(peer);
  router_.advance(now);
}

void PeerRequests::update_router(Router::Options options, std::vector<Replica*> replicas, TimePoint now) {
  replicas_.clear();
  for (Replica* replica : replicas) replicas_[replica->id] = replica;
  router_.configure(options, std::move(replicas));
  const auto has_left = [this](const Replica* replica) {
    const auto found = replicas_.find(replica->id);
    return found == replicas_.end() || found->second != replica;
  };
  for (auto& [number, peer] : peers_) {
    for (auto& [id, mirrored] : peer.requests) {
      if (const std::unique_ptr<Update> dispatch = std::move(mirrored.unbooked)) book(mirrored, *dispatch, now);
      if (mirrored.choice.replica != nullptr && has_left(mirrored.choice.replica)) {
        router_.release(mirrored, std::nullopt, now);
      }
    }
  }
  router_.advance(now);
}

size_t PeerRequests::bytes_of(std::uint64_t peer) const {
  const auto found = peers_.find(peer);
  return found == peers_.end() ? 0 : found->second.bytes;
}

}  // namespace davit::routing
