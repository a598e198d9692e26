#include "controllers/exposure/controller.hpp"

#include <algorithm>

#include "controllers/exposure/entrances.hpp"
#include "controllers/exposure/publishing.hpp"
#include "controllers/exposure/sources.hpp"
#include "kube/finalizers.hpp"

namespace davit::controllers::exposure {
namespace {

// Tenants' Secrets are read by name, and not watched.
constexpr Duration secret_interval = 30s;
constexpr Duration record_interval = 5min;
constexpr Duration usual_interval = 1h;

// One that is being deleted keeps its certificate until its last answer has ended.
api::Exposure wish_of(const Json& object) {
  api::Exposure wanted = api::read_exposure(object);
  if (is_deleting(object)) wanted.zone.clear();
  return wanted;
}

ObjectKey endpoint_of(const Json& secret) {
  return api::read_served_names(secret).value_or(api::ServedNames()).endpoint;
}

// A site that is no longer the wanted one stays while a record leads to it. None outlasts its grants.
void drop_idle_sites(Visit& visit) {
  std::vector<api::Site>& sites = visit.names.sites;
  Strings kept;
  std::erase_if(sites, [&, is_first = visit.wanted.wants_certificate](const api::Site& site) mutable {
    const auto is_granted = [&](const std::string& domain) { return visit.check_grant("domains", domain).has_value(); };
    const bool is_allowed =
        site.origin.empty() || (std::ranges::all_of(site.domains, is_granted) &&
                                (!site.origin.starts_with("arn:") || visit.check_grant("certificates", site.origin)));
    const std::string& domain = site.domains.front();
    const bool has_record = !find_item(list_at(visit.names.memo, "records"), "name", domain).is_null();
    const bool stays =
        (std::exchange(is_first, false) || has_record) && is_allowed && std::ranges::count(kept, domain) == 0;
    if (stays) kept.insert(kept.end(), site.domains.begin(), site.domains.end());
    return !stays;
  });
}

}  // namespace

Controller::Controller(const kube::Client& client, Options options, const kube::Cache& endpoints,
                       std::function<void(const ObjectKey&)> on_news)
    : client_(client),
      options_(std::move(options)),
      endpoints_(endpoints),
      on_news_(std::move(on_news)),
      secrets_(client, kube::secrets,
               {.query = {options_.home_ns, std::string(api::served_names_label)},
                .on_change = std::bind_front(&Controller::on_secret_change, this),
                .trim =
                    [](Json& secret) {
                      Json reduced{{"metadata", secret["metadata"]}};
                      api::write_served_names({.endpoint = endpoint_of(secret)}, reduced);
                      secret = std::move(reduced);
                    }}),
      loop_(queue_, {.name = "exposing",
                     .caches = {&endpoints_},
                     .reconcile = std::bind_front(&Controller::reconcile, this),
                     .workers = 3}) {}

// A Secret that has gone is made again, and one whose endpoint went unseen is removed.
void Controller::on_secret_change(const Json& secret) {
  const ObjectKey key = endpoint_of(secret);
  if (key.name.empty() || (!options_.ns.empty() && key.ns != options_.ns)) return;
  const bool is_gone = !secrets_.get(key_of(secret));
  const std::scoped_lock lock(mutex_);
  if (is_gone == entries_.contains(key)) queue_.add(key);
}

std::optional<Report> Controller::consider(const ObjectKey& key, const kube::Object& object) {
  const std::scoped_lock lock(mutex_);
  if (!object) {
    if (entries_.erase(key) > 0) queue_.add(key);
    return std::nullopt;
  }
  const api::Exposure wanted = wish_of(*object);
  const auto found = entries_.find(key);
  if (found != entries_.end() && found->second.uid == uid_of(*object) && found->second.wanted == wanted) {
    return found->second.report;
  }
  if (found == entries_.end() && !wanted.wants_certificate && Report::as_stated(*object) == Report()) return Report();
  entries_[key] = {uid_of(*object), wanted};
  queue_.add(key);
  return std::nullopt;
}

Result<> Controller::reconcile(const ObjectKey& key, const std::stop_token& stop) {
  const kube::Object stored = endpoints_.get(key);
  const Json none;
  const Json& object = stored ? *stored : none;
  Visit visit{client_, options_, stop, WallClock::now(), object, wish_of(object), {.endpoint = key}};
  if (const Result<> loaded = visit.load(); !loaded) {
    if (loaded.error().retryable()) return loaded;
    conclude(visit, Report::of(visit, loaded, "", {}));
    return {};
  }

  const std::string ingress_class = TRY(find_ingress_class(visit));
  const bool is_living = stored && !is_deleting(object);
  Result<> served = is_living && visit.wanted.wants_certificate ? serve_certificate(visit, ingress_class) : Result<>();
  const auto settle = [&]() -> Result<> {
    drop_idle_sites(visit);
    TRY(visit.save());
    if (const Result<> entered = is_living ? keep_entrances(visit, ingress_class) : Result<>(); served) {
      served = entered;
    }
    return {};
  };
  TRY(settle());
  const Result<std::string> published = is_living ? publish_certificate(visit) : Result<std::string>();
  const DnsOutcome dns = keep_records(visit);
  if (visit.names != visit.saved) TRY(settle());
  if (stop.stop_requested()) return {};
  if (!stored) return dns.health.empty() ? Result<>() : fail(Code::unavailable, "{}", dns.message);
  if (list_at(visit.names.memo, "records").empty()) TRY(kube::set_finalizer(client_, kube::endpoints, object, false));
  conclude(visit, Report::of(visit, served, published, dns));
  return {};
}

// If this fails, the earlier certificate goes on being served.
Result<> Controller::serve_certificate(Visit& visit, const std::string& ingress_class) {
  std::vector<api::Site>& sites = visit.names.sites;
  const api::Site site = TRY(obtain_site(visit, ingress_class.empty()));
  if (!sites.empty() && sites.front() == site) return {};
  const std::scoped_lock lock(claiming_);
  if (!site.origin.empty()) TRY(check_unclaimed(visit.key(), site.domains));
  sites.insert(sites.begin(), site);
  drop_idle_sites(visit);
  return visit.save();
}

// The holder is not named, since it may be another tenant's.
Result<> Controller::check_unclaimed(const ObjectKey& key, const Strings& domains) const {
  for (const Json& secret :
       TRY(client_.list(kube::secrets, {options_.home_ns, std::string(api::served_names_label)}))) {
    const api::ServedNames other = api::read_served_names(secret).value_or(api::ServedNames());
    for (const api::Site& site : other.sites) {
      const auto taken = std::ranges::find_first_of(domains, site.domains);
      if (other.endpoint == key || taken == domains.end()) continue;
      return fail(Code::already_exists, "another endpoint is served as {}", *taken).next_step("choose another domain");
    }
  }
  return {};
}

void Controller::conclude(const Visit& visit, Report report) {
  announce_changes(visit, report);
  const api::Exposure& wanted = visit.wanted;
  const bool is_well = std::ranges::all_of(report.conditions, &Condition::holds);
  Duration interval = wanted.zone.empty() ? usual_interval : record_interval;
  if (!wanted.secret.empty()) interval = secret_interval;

  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(visit.key());
  if (found == entries_.end() || found->second.uid != uid_of(visit.object) || found->second.wanted != wanted) return;
  Entry& entry = found->second;
  if (is_well) entry.backoff.reset();
  if (!report.conditions.empty()) queue_.add(visit.key(), is_well ? interval : entry.backoff.next());
  if (std::exchange(entry.report, std::move(report)) != entry.report) on_news_(visit.key());
}

}  // namespace davit::controllers::exposure
