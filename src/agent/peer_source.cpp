#include "agent/peer_source.hpp"

#include <ranges>
#include <span>

#include "api/cache_messages.hpp"
#include "base/digest.hpp"
#include "base/log.hpp"
#include "weights/download.hpp"

namespace davit::agent {
namespace {

constexpr Duration ejection_time = 5min;
constexpr Duration starting_pause = 500ms;
// Nodes that are told of a model together begin within moments. One that is pending for longer has other work.
constexpr Duration head_start = 5s;
// The next in rank fetched the piece, if it began before this node did.
constexpr size_t runners_up = 3;
// A whole piece may take this many of a peer's timeouts.
constexpr int timeouts_per_piece = 6;

}  // namespace

Result<> PeerSource::read(const weights::ReadRequest& read) const {
  weights::ReadRequest rest = read;
  for (const Supplier& supplier : suppliers_of(read)) {
    TRY(take_from(supplier, rest));
    if (rest.range.length == 0) return {};
  }
  rest.sink = [&](const http::Response& head, std::string_view bytes) {
    inputs_.received.from_origin += bytes.size();
    return read.sink(head, bytes);
  };
  return inputs_.origin.read(rest);
}

void PeerSource::on_hash_mismatch(const weights::File& file) const {
  inputs_.origin.on_hash_mismatch(file);
  const std::scoped_lock lock(mutex_);
  Provenance& provenance = provenance_[file.id];
  if (!provenance.suppliers.empty()) {
    log::warning("{} arrived wrong, with pieces from {}", file.path,
                 join({provenance.suppliers.begin(), provenance.suppliers.end()}, ", "));
  }
  provenance.suspects.merge(provenance.suppliers);
  ++provenance.wrong_arrivals;
}

std::vector<PeerSource::Supplier> PeerSource::suppliers_of(const weights::ReadRequest& read) const {
  const StringMap copy_states = inputs_.copy_states();
  Strings fetching{inputs_.options.node};
  Strings holding;
  {
    const std::scoped_lock lock(mutex_);
    const Provenance& provenance = provenance_[read.file.id];
    if (read.file.hash().empty() || provenance.wrong_arrivals > 1) return {};
    const TimePoint now = Clock::now();
    for (const auto& [node, state] : copy_states) {
      if (node == inputs_.options.node || provenance.suspects.contains(node) || now < ejected_until_[node]) continue;
      if (state == api::copy_state::downloaded) holding.push_back(node);
      if (state == api::copy_state::downloading || (state == api::copy_state::pending && now < began_ + head_start)) {
        fetching.push_back(node);
      }
    }
  }
  const std::string piece = fmt::format("{}/{}", read.file.id, read.range.offset / weights::piece_size);
  fetching = rank_nodes(std::move(fetching), piece);
  const auto self = std::ranges::find(fetching, inputs_.options.node);
  std::vector<Supplier> suppliers;
  for (auto above = fetching.begin(); above != self; ++above) suppliers.push_back({*above, true});
  for (const std::string& node : rank_nodes(std::move(holding), piece)) suppliers.push_back({node});
  for (const std::string& node : std::span(self + 1, fetching.end()) | std::views::take(runners_up)) {
    suppliers.push_back({node});
  }
  return suppliers;
}

Result<> PeerSource::take_from(const Supplier& supplier, weights::ReadRequest& rest) const {
  const Duration timeout = inputs_.options.peer_timeout;
  const TimePoint deadline = Clock::now() + timeouts_per_piece * timeout;
  TimePoint received_at = Clock::now();
  Result<> stored;
  const auto take = [&](const http::Response& /*head*/, std::string_view bytes) -> Result<> {
    received_at = Clock::now();
    if (received_at > deadline) return fail(Code::unavailable, "it is too slow");
    if (bytes.size() > rest.range.length) return fail(Code::unavailable, "it sent more than was asked for");
    rest.range = {rest.range.offset + bytes.size(), rest.range.length - bytes.size()};
    inputs_.received.from_peers += bytes.size();
    return stored = rest.sink({.status = 206}, bytes);
  };

  const std::uint64_t wanted = rest.range.length;
  Result<http::Response> answer;
  do {
    if (const std::scoped_lock lock(mutex_); Clock::now() < ejected_until_[supplier.node]) break;
    answer = inputs_.peers.send(
        supplier.node, {.url = fmt::format("/copies/{}/{}?offset={}&length={}{}", inputs_.copy, rest.file.id,
                                           rest.range.offset, rest.range.length, supplier.is_awaited ? "&wait=1" : ""),
                        .timeout = timeout,
                        .stop = rest.stop,
                        .sink = take});
    if (answer && Clock::now() > received_at + timeout) answer = fail(Code::unavailable, "it has sent nothing in time");
  } while (answer && supplier.is_awaited && rest.range.length > 0 && !rest.stop.stop_requested() &&
           value_of(inputs_.copy_states(), supplier.node) != api::copy_state::failed);
  TRY(stored);
  if (rest.stop.stop_requested()) return fail(Code::unavailable, "it was cancelled");

  // Agents start when a cache first names their nodes, so one that has yet to begin is no failure.
  const bool is_starting = !answer && value_of(inputs_.copy_states(), supplier.node) == api::copy_state::pending;
  const std::scoped_lock lock(mutex_);
  if (rest.range.length < wanted) provenance_[rest.file.id].suppliers.insert(supplier.node);
  if (is_starting) {
    ejected_until_[supplier.node] = Clock::now() + starting_pause;
  } else if (!answer && std::exchange(ejected_until_[supplier.node], Clock::now() + ejection_time) < Clock::now()) {
    log::warning("passing over the agent on {}: {}", supplier.node, answer.error().message);
  }
  return {};
}

Strings rank_nodes(Strings nodes, std::string_view key) {
  std::map<std::string, std::string> ranked;
  for (std::string& node : nodes) {
    std::string score = sha256_hex(fmt::format("{}\n{}", key, node));
    ranked.emplace(std::move(score), std::move(node));
  }
  nodes.clear();
  for (auto& [score, node] : ranked) nodes.push_back(std::move(node));
  return nodes;
}

}  // namespace davit::agent
