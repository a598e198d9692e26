#include "controllers/autoscale/demand_feed.hpp"

#include "api/traffic.hpp"
#include "base/log.hpp"
#include "scaling/demand_report.hpp"

namespace davit::controllers::autoscale {
namespace {

constexpr Duration silence_limit = 3s;
// A gateway that is there writes its registration again, and so stays unknown.
constexpr Duration presumed_dead_after = 1min;
constexpr size_t max_report_bytes = size_t{64} << 20;

// A pool is known by its oldest endpoint, and by whether it has that one's prefill replicas.
using PoolIdentity = std::pair<ObjectKey, bool>;
using DemandByPool = std::map<PoolIdentity, scaling::Demand>;

PoolIdentity identity_of(const scaling::Demand& demand) {
  return {{demand.ns, demand.endpoints.empty() ? "" : demand.endpoints.front().name}, demand.is_prefill};
}

}  // namespace

class DemandFeed::Stream {
 public:
  Stream(DemandFeed& feed, kube::Object secret)
      : feed_(feed), secret_(std::move(secret)), thread_([this](const std::stop_token& stop) { run(stop); }) {}

  [[nodiscard]] const Json& secret() const { return *secret_; }

  // False if it is silent.
  bool add_to(DemandByPool& total, bool consume) {
    const std::scoped_lock lock(mutex_);
    if (Clock::now() - reported_at_ > silence_limit) return false;
    for (auto& [key, demand] : pools_) {
      const auto [sum, is_first] = total.try_emplace(key, demand);
      if (!is_first) sum->second.add(demand);
      if (consume) demand.clear_counts();
    }
    if (consume) std::erase_if(pools_, [](const auto& entry) { return entry.second.models.empty(); });
    return true;
  }

 private:
  void run(const std::stop_token& stop) {
    TimePoint alive_at = Clock::now();
    bool has_complained = false;
    for (Backoff backoff(50ms, 1s); !stop.stop_requested(); sleep_for(backoff.next(), stop)) {
      std::string pending;
      const auto take_lines = [&](const http::Response& /*head*/, std::string_view piece) -> Result<> {
        for (pending += piece; pending.contains('\n'); pending.erase(0, pending.find('\n') + 1)) {
          take(TRY(scaling::read_report(cut(pending, '\n').first)));
        }
        alive_at = Clock::now();
        has_complained = false;
        if (pending.size() > max_report_bytes) return fail(Code::too_large, "a report is too long");
        return {};
      };
      const Result<http::Response> ended =
          feed_.transport_.send({.url = secret_entry(*secret_, "url"),
                                 .headers = {{"Authorization", "Bearer " + secret_entry(*secret_, "token")}},
                                 .timeout = silence_limit,
                                 .stop = stop,
                                 .sink = take_lines});
      if (stop.stop_requested() || Clock::now() - alive_at < silence_limit) continue;
      if (!std::exchange(has_complained, true)) {
        log::warning("the gateway at {} is silent, so nothing shrinks: {}", secret_entry(*secret_, "url"),
                     ended ? fmt::format("it answered {}", ended->status) : ended.error().message);
      }
      if (Clock::now() - alive_at > presumed_dead_after) {
        std::ignore = feed_.client_.remove(kube::secrets, key_of(*secret_), {.uid = uid_of(*secret_)});
      }
    }
  }

  void take(std::vector<scaling::Demand> report) {
    bool any_held = false;
    {
      const std::scoped_lock lock(mutex_);
      reported_at_ = Clock::now();
      // A pool that is left out has fallen idle, and only its counts remain to be read.
      for (auto& [key, demand] : pools_) {
        scaling::Demand idle{.ns = demand.ns,
                             .is_prefill = demand.is_prefill,
                             .has_threshold = demand.has_threshold,
                             .typical = demand.typical,
                             .replicas = demand.replicas};
        demand.merge_later(std::move(idle));
      }
      for (scaling::Demand& demand : report) {
        any_held = any_held || (demand.waiting > 0 && demand.replicas.empty()) ||
                   std::ranges::any_of(demand.endpoints, [](const auto& endpoint) { return endpoint.held > 0; });
        pools_[identity_of(demand)].merge_later(std::move(demand));
      }
    }
    if (any_held) feed_.on_held_();
  }

  DemandFeed& feed_;
  kube::Object secret_;
  std::mutex mutex_;
  TimePoint reported_at_;
  DemandByPool pools_;
  std::jthread thread_;
};

DemandFeed::DemandFeed(const kube::Client& client, const std::string& ns, std::function<void()> on_held)
    : client_(client),
      on_held_(std::move(on_held)),
      registrations_(client, kube::secrets,
                     {.query = {ns, std::string(api::gateway_label)},
                      .on_change = [this](const Json& secret) { follow(key_of(secret)); }}) {}

DemandFeed::~DemandFeed() = default;

void DemandFeed::follow(const ObjectKey& secret) {
  const kube::Object present = registrations_.get(secret);
  std::unique_ptr<Stream> ended;
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Stream>& stream = streams_[secret];
  const auto is_same = [&](const char* path) { return at(stream->secret(), path) == at(*present, path); };
  if (stream && present && std::ranges::all_of(std::array{"metadata.uid", "data.url", "data.token"}, is_same)) return;
  ended = std::exchange(stream, present ? std::make_unique<Stream>(*this, present) : nullptr);
  if (!present) streams_.erase(secret);
}

GatewayReports DemandFeed::read(bool consume) {
  const bool is_listed = registrations_.is_synced();
  const std::scoped_lock lock(mutex_);
  GatewayReports reports{.gateways = streams_.size(), .silent = is_listed ? 0U : 1U};
  DemandByPool total;
  for (const auto& [key, stream] : streams_) reports.silent += stream->add_to(total, consume) ? 0 : 1;
  for (auto& [key, demand] : total) reports.pools.push_back(std::move(demand));
  return reports;
}

}  // namespace davit::controllers::autoscale
