#include "kube/lease.hpp"

#include "base/log.hpp"

namespace davit::kube {
namespace {

constexpr Duration lease_duration = 15s;
constexpr Duration renewal_interval = 2s;

// A Lease's times have exactly six decimals.
std::string microsecond_time() {
  std::string text = format_precise_time(WallClock::now());
  return text.erase(text.size() - 4, 3);
}

}  // namespace

bool Lease::acquire(const std::stop_token& stop) {
  do {
    const Result<bool> claimed = claim();
    if (!claimed) warn_once(claimed.error());
    if (claimed.value_or(false)) return true;
  } while (sleep_for(renewal_interval / 2, stop));
  return false;
}

void Lease::keep_renewing(const std::stop_token& stop) {
  while (sleep_for(renewal_interval, stop)) {
    const Result<bool> claimed = claim();
    if (!claimed) warn_once(claimed.error());
    if (!claimed.value_or(true)) return;
  }
}

void Lease::release() {
  writable_until_ = TimePoint();
  if (text_at(seen_, "spec.holderIdentity") != identity_) return;
  seen_["spec"].erase("holderIdentity");
  if (const Result<Json> written = client_.replace(leases, seen_); !written) warn_once(written.error());
}

Result<bool> Lease::claim() {
  const TimePoint began = Clock::now();
  Result<Json> stored = client_.get(leases, key_);
  if (!stored && stored.error().code != Code::not_found) return fail(stored.error());
  Json lease = stored.value_or(leases.stub(key_));
  if (version_of(lease) != version_of(seen_)) seen_since_ = Clock::now();
  seen_ = lease;

  if (const std::string holder = text_at(lease, "spec.holderIdentity"); holder != identity_) {
    writable_until_ = TimePoint();
    if (!holder.empty() && Clock::now() - seen_since_ < integer_at(lease, "spec.leaseDurationSeconds") * 1s) {
      return false;
    }
    place_at(lease, "spec.acquireTime") = microsecond_time();
    lease["spec"]["leaseTransitions"] = integer_at(lease, "spec.leaseTransitions", -1) + 1;
  }
  lease["spec"].update({{"holderIdentity", identity_},
                        {"leaseDurationSeconds", lease_duration / 1s},
                        {"renewTime", microsecond_time()}});
  seen_ = TRY(stored ? client_.replace(leases, lease) : client_.create(leases, lease));
  writable_until_ = began + lease_duration - write_timeout;
  last_warning_.clear();
  return true;
}

void Lease::warn_once(const Error& error) {
  const bool lost_race = error.code == Code::conflict || error.code == Code::already_exists;
  if (!lost_race && std::exchange(last_warning_, error.text()) != error.text()) {
    log::warning("cannot hold the lease {}: {}", key_.text(), error.text());
  }
}

}  // namespace davit::kube
