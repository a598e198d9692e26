#include "gateway/peers/peer_bookings.hpp"

#include "base/quantity.hpp"

namespace davit::gateway {
namespace {

// About 100,000 requests at once, which is three times what a gateway takes by default.
constexpr size_t max_booked_bytes = size_t{128} << 20;
constexpr size_t bytes_per_account = 1024;

}  // namespace

PeerBookings::~PeerBookings() {
  for (const auto& [id, booked] : pools_) {
    if (const std::shared_ptr<Pool> pool = booked.pool.lock()) pool->forget(number());
  }
  for (const auto& [account, held] : accounts_) account->apply({}, held, Clock::now());
}

Result<> PeerBookings::apply(PeerMessage& message) {
  for (const AccountReport& report : message.accounts) apply(report);
  const auto table = context_.routes.get();
  for (PeerMessage::Pool& news : message.pools) {
    const auto pool = table->pools_by_id.find(news.id);
    apply(news, pool != table->pools_by_id.end() ? pool->second : nullptr);
  }
  if (bytes_ + (accounts_.size() * bytes_per_account) <= max_booked_bytes) return {};
  return fail(Code::too_large, "its open requests take more than {}", format_bytes(max_booked_bytes));
}

void PeerBookings::apply(PeerMessage::Pool& news, const std::shared_ptr<Pool>& pool) {
  if (const auto booked = pools_.extract(news.id)) bytes_ -= booked.mapped().bytes;
  if (!pool) return;
  if (news.learned) pool->adopt(*news.learned);
  for (const routing::LearnedReplica& replica : news.replicas) pool->adopt(replica);
  const size_t bytes = pool->apply(number(), news.updates);
  if (bytes > 0) pools_[news.id] = {pool, bytes};
  bytes_ += bytes;
}

void PeerBookings::apply(const AccountReport& report) {
  const std::shared_ptr<Account> account = context_.accounts.get(report.id);
  account->apply(report, std::exchange(accounts_[account], report.held), Clock::now());
  if (report.held.in_flight == 0) accounts_.erase(account);
}

}  // namespace davit::gateway
