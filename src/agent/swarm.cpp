#include "agent/swarm.hpp"

#include <ranges>
#include <span>

#include "api/cache_messages.hpp"
#include "base/digest.hpp"
#include "base/log.hpp"
#include "weights/download.hpp"

namespace davit::agent {
namespace {

constexpr Duration time_aside = 5min;
// Nodes that are told of a model together begin within moments. One that is pending for longer has other work.
constexpr Duration head_start = 5s;
// The next in rank fetched the piece, if it began before this node did.
constexpr size_t runners_up = 3;
// A whole piece may take this many of a peer's timeouts.
constexpr int timeouts_per_piece = 6;

}  // namespace

Result<> Swarm::read(const weights::Read& read) const {
  weights::Read rest = read;
  for (const Supplier& supplier : suppliers_of(read)) {
    TRY(take_from(supplier, rest));
    if (rest.range.length == 0) return {};
  }
  rest.sink = [&](const http::Response& head, std::string_view bytes) {
    parts_.traffic.from_origin += bytes.size();
    return read.sink(head, bytes);
  };
  return parts_.origin.read(rest);
}

void Swarm::distrust(const weights::File& file) const {
  parts_.origin.distrust(file);
  const std::scoped_lock lock(mutex_);
  Suspicion& suspicion = suspicions_[file.id];
  if (!suspicion.suppliers.empty()) {
    log::warning("{} arrived wrong, with pieces from {}", file.path,
                 join({suspicion.suppliers.begin(), suspicion.suppliers.end()}, ", "));
  }
  suspicion.suspects.merge(suspicion.suppliers);
  ++suspicion.wrong_arrivals;
}

std::vector<Swarm::Supplier> Swarm::suppliers_of(const weights::Read& read) const {
  const StringMap roll = parts_.roll();
  Strings fetching{parts_.options.node};
  Strings holding;
  {
    const std::scoped_lock lock(mutex_);
    const Suspicion& suspicion = suspicions_[read.file.id];
    if (read.file.hash().empty() || suspicion.wrong_arrivals > 1) return {};
    const TimePoint now = Clock::now();
    for (const auto& [node, state] : roll) {
      if (node == parts_.options.node || suspicion.suspects.contains(node) || now < set_aside_until_[node]) continue;
      if (state == api::copy_state::downloaded) holding.push_back(node);
      if (state == api::copy_state::downloading || (state == api::copy_state::pending && now < began_ + head_start)) {
        fetching.push_back(node);
      }
    }
  }
  const std::string piece = fmt::format("{}/{}", read.file.id, read.range.offset / weights::piece_size);
  fetching = rank_nodes(std::move(fetching), piece);
  const auto self = std::ranges::find(fetching, parts_.options.node);
  std::vector<Supplier> suppliers;
  for (auto above = fetching.begin(); above != self; ++above) suppliers.push_back({*above, true});
  for (const std::string& node : rank_nodes(std::move(holding), piece)) suppliers.push_back({node});
  for (const std::string& node : std::span(self + 1, fetching.end()) | std::views::take(runners_up)) {
    suppliers.push_back({node});
  }
  return suppliers;
}

Result<> Swarm::take_from(const Supplier& supplier, weights::Read& rest) const {
  const Duration timeout = parts_.options.peer_timeout;
  const TimePoint deadline = Clock::now() + timeouts_per_piece * timeout;
  TimePoint heard = Clock::now();
  Result<> stored;
  const auto take = [&](const http::Response& /*head*/, std::string_view bytes) -> Result<> {
    heard = Clock::now();
    if (heard > deadline) return fail(Code::unavailable, "it is too slow");
    if (bytes.size() > rest.range.length) return fail(Code::unavailable, "it sent more than was asked for");
    rest.range = {rest.range.offset + bytes.size(), rest.range.length - bytes.size()};
    parts_.traffic.from_peers += bytes.size();
    return stored = rest.sink({.status = 206}, bytes);
  };

  const std::uint64_t wanted = rest.range.length;
  Result<http::Response> answer;
  do {
    if (const std::scoped_lock lock(mutex_); Clock::now() < set_aside_until_[supplier.node]) break;
    answer = parts_.peers.send(
        supplier.node, {.url = fmt::format("/copies/{}/{}?offset={}&length={}{}", parts_.copy, rest.file.id,
                                           rest.range.offset, rest.range.length, supplier.is_awaited ? "&wait=1" : ""),
                        .timeout = timeout,
                        .stop = rest.stop,
                        .sink = take});
    if (answer && Clock::now() > heard + timeout) answer = fail(Code::unavailable, "it has sent nothing in time");
  } while (answer && supplier.is_awaited && rest.range.length > 0 && !rest.stop.stop_requested() &&
           value_of(parts_.roll(), supplier.node) != api::copy_state::failed);
  TRY(stored);
  if (rest.stop.stop_requested()) return fail(Code::unavailable, "it was cancelled");

  const std::scoped_lock lock(mutex_);
  if (rest.range.length < wanted) suspicions_[rest.file.id].suppliers.insert(supplier.node);
  if (!answer && std::exchange(set_aside_until_[supplier.node], Clock::now() + time_aside) < Clock::now()) {
    log::warning("passing over the agent on {}: {}", supplier.node, answer.error().message);
  }
  return {};
}

Strings rank_nodes(Strings nodes, std::string_view subject) {
  std::map<std::string, std::string> ranked;
  for (std::string& node : nodes) {
    std::string score = sha256_hex(fmt::format("{}\n{}", subject, node));
    ranked.emplace(std::move(score), std::move(node));
  }
  nodes.clear();
  for (auto& [score, node] : ranked) nodes.push_back(std::move(node));
  return nodes;
}

}  // namespace davit::agent
