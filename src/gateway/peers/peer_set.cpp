#include "gateway/peers/peer_set.hpp"

#include "base/log.hpp"
#include "gateway/peers/handshake.hpp"
#include "http/metrics_access.hpp"

namespace davit::gateway {
namespace {

using Standing = PeerSubscription::Standing;

// A gateway that is starting waits no longer for what its peers know.
constexpr Duration longest_catch_up = 10s;
constexpr Duration forget_unnamed_after = 1min;

}  // namespace

PeerSet::PeerSet(const AtomicValue<RouteTable>& routes, const AtomicValue<KeyRing>& keys, Accounts& accounts,
                 PeerOutbox& outbox)
    : context_{routes, keys, accounts, outbox, to_hex(random_bytes(8))} {}

PeerSet::~PeerSet() { leave(); }

void PeerSet::name(const std::vector<PeerAddress>& peers) {
  const std::set named(peers.begin(), peers.end());
  remove_if([&](const PeerAddress& address, const Peer& peer) { return peer.is_named && !named.contains(address); });
  {
    const std::scoped_lock lock(mutex_);
    for (const PeerAddress& address : named) subscribe(address, true);
    unfollowed_ = std::ranges::count_if(named, [this](const PeerAddress& each) { return !peers_.contains(each); });
    were_named_ = true;
  }
  update_share();
}

// The caller holds the lock.
void PeerSet::subscribe(const PeerAddress& address, bool is_named) {
  if (has_left_ || peers_.contains(address) || peers_.size() >= max_peers) return;
  PeerSubscription::Owner owner{context_, options_.admin_address.text(), std::bind_front(&PeerSet::claim, this),
                                [this] { update_share(); }};
  peers_[address] = {std::make_unique<PeerSubscription>(address, std::move(owner)), is_named, Clock::now()};
}

// A subscription's thread takes the lock, so it is ended without that.
void PeerSet::remove_if(const std::function<bool(const PeerAddress&, const Peer&)>& is_unwanted) {
  std::vector<std::unique_ptr<PeerSubscription>> ended;
  const std::scoped_lock lock(mutex_);
  for (auto& [address, peer] : peers_) {
    if (is_unwanted(address, peer)) ended.push_back(std::move(peer.subscription));
  }
  std::erase_if(peers_, [](const auto& entry) { return !entry.second.subscription; });
}

void PeerSet::sweep() {
  remove_if([](const PeerAddress& /*address*/, const Peer& peer) {
    const PeerSubscription::Status status = peer.subscription->status();
    return !peer.is_named && status.standing != Standing::heard &&
           Clock::now() > std::max(peer.added_at, status.heard_at) + forget_unnamed_after;
  });
  update_share();
}

void PeerSet::leave() {
  std::unique_lock lock(mutex_);
  if (std::exchange(has_left_, true)) return;
  lock.unlock();
  publisher_.close();
  remove_if([](const PeerAddress& /*address*/, const Peer& /*peer*/) { return true; });
}

bool PeerSet::has_caught_up() {
  const std::scoped_lock lock(mutex_);
  if (has_caught_up_ || !context_.has_started()) return has_caught_up_;
  catch_up_deadline_ = catch_up_deadline_.value_or(Clock::now() + longest_catch_up);
  const auto is_awaited = [](const auto& entry) {
    return entry.second.subscription->status().standing == Standing::calling;
  };
  has_caught_up_ = (were_named_ && std::ranges::none_of(peers_, is_awaited)) || Clock::now() > *catch_up_deadline_;
  return has_caught_up_;
}

void PeerSet::answer(const http::ServerRequest& request, http::Responder& responder) {
  if (!http::matches_secret(request.header(peer_proof_header), caller_proof(options_.token, request.headers))) {
    note_wrong_token(request.peer);
    return responder.send(401, "text/plain", "this route is for Davit's other gateways\n");
  }
  if (!context_.has_started()) return responder.send(503, "text/plain", "starting\n");
  call_back(request);
  const std::string proof = answer_proof(options_.token, request.header(peer_nonce_header), context_.id);
  std::unique_lock lock(mutex_);
  const auto caller = callers_.emplace(request.header(peer_id_header), Clock::now());
  lock.unlock();
  publisher_.stream(responder, {{std::string(peer_id_header), context_.id}, {std::string(peer_proof_header), proof}},
                    request.peer);
  lock.lock();
  callers_.erase(caller);
}

// A gateway that calls is serving, and must be heard without delay.
void PeerSet::call_back(const http::ServerRequest& request) {
  const std::string id(request.header(peer_id_header));
  const std::scoped_lock lock(mutex_);
  if (id == context_.id || (claims_.contains(id) && !claims_.at(id).expired())) return;
  for (const auto& [address, peer] : peers_) peer.subscription->call_now();
  Result<http::Address> admin = http::parse_address(request.header(peer_address_header));
  if (!options_.is_token_shared || !admin) return;
  if (admin->host == "0.0.0.0" || admin->host == "::") admin->host = request.peer;
  subscribe({*admin, options_.token}, false);
}

void PeerSet::note_wrong_token(const std::string& caller) {
  const std::scoped_lock lock(mutex_);
  if (Clock::now() < quiet_until_) return;
  quiet_until_ = Clock::now() + 10s;
  log::warning("refused a peer at {}: it has the wrong token", caller);
}

std::shared_ptr<void> PeerSet::claim(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(claims_, [](const auto& entry) { return entry.second.expired(); });
  const auto held = std::make_shared<bool>();
  return id != context_.id && claims_.try_emplace(id, held).second ? held : nullptr;
}

// The caller holds the lock. Gateways are told apart by their ids where those are known, since one may have two
// addresses.
routing::Share PeerSet::count_gateways(size_t pods) const {
  std::set<std::string> heard{context_.id};
  std::set<std::string> called = heard;
  for (const auto& [address, peer] : peers_) {
    const PeerSubscription::Status status = peer.subscription->status();
    if (status.standing == Standing::heard) heard.insert(status.id);
    const bool may_serve = status.standing == Standing::heard || status.standing == Standing::unheard;
    if (may_serve && !status.id.empty()) called.insert(status.id);
    if (may_serve && status.id.empty() && peer.is_named) called.insert(address.admin.text());
  }
  // One that listens is serving, though it may be out of reach from here. A new one is given the time to be heard.
  std::set<std::string> calling = heard;
  for (const auto& [id, since] : callers_) {
    if (Clock::now() - since > peer_silence_limit) calling.insert(id);
  }
  return {static_cast<std::uint32_t>(heard.size()),
          static_cast<std::uint32_t>(std::max({called.size() + unfollowed_, calling.size(), pods}))};
}

void PeerSet::update_share() {
  const std::scoped_lock lock(mutex_);
  const auto table = context_.routes.get();
  const routing::Share share = count_gateways(table ? table->gateway_pods : 1);
  const bool has_changed = context_.outbox.share.exchange(share) != share;
  if (!table || (std::exchange(updated_table_, table).lock() == table && !has_changed)) return;
  for (const auto& [id, pool] : table->pools_by_id) pool->update_share();
}

void PeerSet::write(metrics::TextEncoder& page) const {
  std::vector<std::pair<metrics::Labels, PeerSubscription::Status>> peers;
  std::unique_lock lock(mutex_);
  for (const auto& [address, peer] : peers_) {
    peers.emplace_back(metrics::Labels{{"peer", address.admin.text()}}, peer.subscription->status());
  }
  lock.unlock();
  std::erase_if(peers, [this](const auto& peer) { return peer.second.id == context_.id; });

  const routing::Share share = context_.outbox.share;
  page.gauge("davit_gateways", "How many gateways share each limit.").sample({}, share.gateways);
  page.gauge("davit_gateways_heard", "How many of them this one hears, itself included.").sample({}, share.heard);
  double in_flight = 0;
  double waiting = 0;
  if (const auto table = context_.routes.get()) {
    for (const auto& [id, pool] : table->pools_by_id) {
      const Pool::PeersLoad load = pool->peers_load();
      in_flight += static_cast<double>(load.in_flight);
      waiting += static_cast<double>(load.waiting);
    }
  }
  page.gauge("davit_peer_requests_in_flight", "Requests that its peers have on replicas.").sample({}, in_flight);
  page.gauge("davit_peer_requests_waiting", "Requests that wait in its peers.").sample({}, waiting);
  page.counter("davit_peer_faults_total", "How often a peer was dropped for its token or for what it sent.");
  for (const auto& [labels, status] : peers) page.sample(labels, static_cast<double>(status.faults));
}

}  // namespace davit::gateway
