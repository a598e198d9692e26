#include "controllers/exposure/controller.hpp"

#include <algorithm>

#include "controllers/exposure/certificates.hpp"
#include "controllers/exposure/ingress.hpp"
#include "controllers/exposure/publishing.hpp"
#include "kube/finalizers.hpp"

namespace davit::controllers::exposure {
namespace {

// Tenants' Secrets are read by name, and not watched.
constexpr Duration secret_interval = 30s;
constexpr Duration record_interval = 5min;
constexpr Duration usual_interval = 1h;

// One that is being deleted keeps its certificate until its last answer has ended.
api::Exposure wanted_exposure(const api::EndpointConfig& config) {
  api::Exposure wanted = config.exposure;
  if (config.metadata.is_deleting()) wanted.zone.clear();
  return wanted;
}

ObjectKey endpoint_of(const Json& secret) {
  return api::read_served_names(secret).value_or(api::ServedNames()).endpoint;
}

// A certificate that is no longer the wanted one stays while a record leads to it. None outlasts its grants.
void drop_unused_certificates(Context& context) {
  std::vector<api::ServedCertificate>& certificates = context.names.certificates;
  Strings kept;
  std::erase_if(
      certificates, [&, is_first = context.wanted.wants_certificate](const api::ServedCertificate& served) mutable {
        const auto is_granted = [&](const std::string& domain) {
          return context.check_grant("domains", domain).has_value();
        };
        const bool is_allowed =
            served.origin.empty() ||
            (std::ranges::all_of(served.domains, is_granted) &&
             (!served.origin.starts_with("arn:") || context.check_grant("certificates", served.origin)));
        const std::string& domain = served.domains.front();
        const bool has_record = std::ranges::count(context.names.records, domain, &api::TrackedRecord::name) > 0;
        const bool stays =
            (std::exchange(is_first, false) || has_record) && is_allowed && std::ranges::count(kept, domain) == 0;
        if (stays) kept.insert(kept.end(), served.domains.begin(), served.domains.end());
        return !stays;
      });
}

}  // namespace

Controller::Controller(const kube::Client& client, Options options, const kube::Cache<api::EndpointConfig>& endpoints,
                       std::function<void(const ObjectKey&)> on_change)
    : client_(client),
      options_(std::move(options)),
      endpoints_(endpoints),
      on_change_(std::move(on_change)),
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

std::optional<Report> Controller::consider(const ObjectKey& key, const api::EndpointConfig* config) {
  const std::scoped_lock lock(mutex_);
  if (config == nullptr) {
    if (entries_.erase(key) > 0) queue_.add(key);
    return std::nullopt;
  }
  const api::Exposure wanted = wanted_exposure(*config);
  const auto found = entries_.find(key);
  if (found != entries_.end() && found->second.uid == config->metadata.uid && found->second.wanted == wanted) {
    return found->second.report;
  }
  if (found == entries_.end() && !wanted.wants_certificate && Report::from_status(config->status) == Report()) {
    return Report();
  }
  entries_[key] = {config->metadata.uid, wanted};
  queue_.add(key);
  return std::nullopt;
}

Result<> Controller::reconcile(const ObjectKey& key, const std::stop_token& stop) {
  const auto stored = endpoints_.get(key);
  const api::EndpointConfig none{};
  const api::EndpointConfig& config = stored ? *stored : none;
  Context context{client_, options_, stop, WallClock::now(), config, wanted_exposure(config), {.endpoint = key}};
  if (const Result<> loaded = context.load(); !loaded) {
    if (loaded.error().retryable()) return loaded;
    finish(context, Report::of(context, loaded, "", {}));
    return {};
  }

  const IngressClass ingress_class = TRY(find_ingress_class(context));
  const bool is_live = stored && !config.metadata.is_deleting();
  Result<> served =
      is_live && context.wanted.wants_certificate ? serve_certificate(context, ingress_class) : Result<>();
  const auto apply_names = [&]() -> Result<> {
    drop_unused_certificates(context);
    TRY(context.save());
    if (const Result<> ensured = is_live ? ensure_ingress(context, ingress_class) : Result<>(); served) {
      served = ensured;
    }
    return {};
  };
  TRY(apply_names());
  const Result<std::string> published = is_live ? publish_certificate(context) : Result<std::string>();
  const DnsOutcome dns = ensure_records(context);
  if (context.names != context.saved) TRY(apply_names());
  if (stop.stop_requested()) return {};
  if (!stored) return dns.health.empty() ? Result<>() : fail(Code::unavailable, "{}", dns.message);
  if (context.names.records.empty()) TRY(kube::set_finalizer(client_, kube::endpoint_configs, config.metadata, false));
  finish(context, Report::of(context, served, published, dns));
  return {};
}

// If this fails, the earlier certificate goes on being served.
Result<> Controller::serve_certificate(Context& context, const IngressClass& ingress_class) {
  std::vector<api::ServedCertificate>& certificates = context.names.certificates;
  const api::ServedCertificate served = TRY(obtain_certificate(context, ingress_class.name.empty()));
  if (!certificates.empty() && certificates.front() == served) return {};
  const std::scoped_lock lock(claim_mutex_);
  if (!served.origin.empty()) TRY(check_unclaimed(context.key(), served.domains));
  certificates.insert(certificates.begin(), served);
  drop_unused_certificates(context);
  return context.save();
}

// The holder is not named, since it may be another tenant's.
Result<> Controller::check_unclaimed(const ObjectKey& key, const Strings& domains) const {
  for (const Json& secret :
       TRY(client_.list(kube::secrets, {options_.home_ns, std::string(api::served_names_label)}))) {
    const api::ServedNames other = api::read_served_names(secret).value_or(api::ServedNames());
    for (const api::ServedCertificate& served : other.certificates) {
      const auto taken = std::ranges::find_first_of(domains, served.domains);
      if (other.endpoint == key || taken == domains.end()) continue;
      return fail(Code::already_exists, "another endpoint is served as {}", *taken).next_step("choose another domain");
    }
  }
  return {};
}

void Controller::finish(const Context& context, Report report) {
  record_certificate_events(context, report);
  const api::Exposure& wanted = context.wanted;
  const bool is_healthy = std::ranges::all_of(report.conditions, &Condition::holds);
  Duration interval = wanted.zone.empty() ? usual_interval : record_interval;
  if (!wanted.secret.empty()) interval = secret_interval;

  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(context.key());
  if (found == entries_.end() || found->second.uid != context.config.metadata.uid || found->second.wanted != wanted) {
    return;
  }
  Entry& entry = found->second;
  if (is_healthy) entry.backoff.reset();
  if (!report.conditions.empty()) queue_.add(context.key(), is_healthy ? interval : entry.backoff.next());
  if (std::exchange(entry.report, std::move(report)) != entry.report) on_change_(context.key());
}

}  // namespace davit::controllers::exposure
