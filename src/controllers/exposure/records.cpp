#include "controllers/exposure/records.hpp"

#include <algorithm>

#include "controllers/exposure/ingress.hpp"
#include "controllers/exposure/record_plan.hpp"
#include "http/dns.hpp"
#include "kube/finalizers.hpp"

namespace davit::controllers::exposure {
namespace {

constexpr Duration resolution_timeout = 10min;

bool is_wanted(const api::TrackedRecord& record, const api::Exposure& wanted) {
  return record.zone == wanted.zone && record.name == wanted.domain;
}

bool have_any_in_common(const Strings& these, const Strings& those) {
  return std::ranges::find_first_of(these, those) != these.end();
}

Result<std::vector<aws::RecordSet>> sets_at(const Context& context, const std::string& zone,
                                            const std::string& domain) {
  std::vector<aws::RecordSet> sets = TRY(aws::list_records(zone, domain, context.stop));
  const std::vector<aws::RecordSet> markers = TRY(aws::list_records(zone, marker_name(domain), context.stop));
  sets.insert(sets.end(), markers.begin(), markers.end());
  return sets;
}

Result<> check_zone(const Context& context, const aws::Zone& zone) {
  const std::string& domain = context.wanted.domain;
  if (domain != zone.name && !domain.ends_with('.' + zone.name)) {
    return fail(Code::invalid, "{} is not in the zone {}", domain, zone.name);
  }
  for (std::string name = domain; name != zone.name; name = cut(name, '.').second) {
    if (std::ranges::count(TRY(aws::list_records(context.wanted.zone, name, context.stop)), "NS",
                           &aws::RecordSet::type) > 0) {
      return fail(Code::invalid, "the zone hands {} to other name servers", name).next_step("name their zone");
    }
  }
  return {};
}

Result<aws::RecordSet> record_for(const Context& context) {
  const std::string& domain = context.wanted.domain;
  const std::string address = TRY(find_public_address(context));
  if (http::is_ip_address(address)) return aws::RecordSet{domain, address.contains(':') ? "AAAA" : "A", {address}};
  const std::string zone = TRY(aws::find_alias_zone(address, context.stop));
  if (zone.empty()) return aws::RecordSet{domain, "CNAME", {address}};
  return aws::RecordSet{.name = domain, .type = "A", .alias = address, .alias_zone = zone};
}

// Gives the time at which it was first noted.
Result<WallTime> track_record(Context& context) {
  TRY(kube::set_finalizer(context.client, kube::endpoint_configs, context.config.metadata, true));
  for (const api::TrackedRecord& record : context.names.records) {
    if (is_wanted(record, context.wanted)) return record.since.value_or(context.now);
  }
  context.names.records.push_back({context.wanted.zone, context.wanted.domain, context.now});
  TRY(context.save());
  return context.now;
}

// While the same name is also in an earlier zone, an answer may be that zone's, until the delegation has moved.
bool resolves(const Context& context, const aws::RecordSet& record, const aws::Zone& zone) {
  const http::Address& server = context.options.dns_server;
  const Strings addresses = http::look_up_addresses(record.name, server);
  const bool is_indirect = record.type == "CNAME" || !record.alias.empty();
  if (is_indirect ? addresses.empty() : !have_any_in_common(addresses, record.values)) return false;
  const auto zones = std::ranges::count(context.names.records, record.name, &api::TrackedRecord::name);
  return zones == 1 || zone.name_servers.empty() ||
         have_any_in_common(http::look_up_name_servers(zone.name, server), zone.name_servers);
}

Result<DnsOutcome> write_record(Context& context) {
  const api::Exposure& wanted = context.wanted;
  TRY(context.check_grant("zones", wanted.zone));
  if (context.names.certificates.empty() || context.names.certificates.front().domains != Strings{wanted.domain}) {
    return DnsOutcome{"Pending", fmt::format("waiting for a certificate for {}", wanted.domain)};
  }
  const aws::Zone zone = TRY(aws::get_zone(wanted.zone, context.stop));
  TRY(check_zone(context, zone));
  const aws::RecordSet record = TRY(record_for(context));
  const auto present = TRY(sets_at(context, wanted.zone, wanted.domain));
  const aws::RecordChanges changes = TRY(plan_record(context.key(), record, present));
  const WallTime since = TRY(track_record(context));
  TRY(aws::change_records(wanted.zone, changes, context.stop));

  const std::string target = record.alias.empty() ? record.values.front() : record.alias;
  if (resolves(context, record, zone)) return DnsOutcome{"Active", fmt::format("{} leads to {}", record.name, target)};
  return DnsOutcome{
      context.now - since > resolution_timeout ? "Error" : "Pending",
      fmt::format("{} was set to {} at {}, and does not resolve yet", record.name, target, format_time(since))};
}

Result<> remove_record(const Context& context, const api::TrackedRecord& record) {
  const Result<std::vector<aws::RecordSet>> present = sets_at(context, record.zone, record.name);
  if (failed_with(present, Code::not_found)) return {};
  return aws::change_records(record.zone, plan_removal(context.key(), record.name, TRY(present)), context.stop);
}

Result<> remove_others(Context& context) {
  for (const api::TrackedRecord& record : std::vector(context.names.records)) {
    if (is_wanted(record, context.wanted)) continue;
    if (const Result<> removed = remove_record(context, record); !removed && !context.wanted.abandons_records) {
      return fail(Code::invalid, "cannot remove the record {}: {}", record.name, removed.error().message)
          .next_step("mend that, or leave the record behind with the annotation {}=true", api::abandon_dns_annotation);
    }
    std::erase(context.names.records, record);
  }
  return {};
}

Result<DnsOutcome> converge(Context& context) {
  DnsOutcome outcome = context.wanted.zone.empty() ? DnsOutcome() : TRY(write_record(context));
  if (outcome.health.empty() || outcome.health == "Active") TRY(remove_others(context));
  return outcome;
}

}  // namespace

DnsOutcome ensure_records(Context& context) {
  const Result<DnsOutcome> outcome = converge(context);
  if (outcome) return *outcome;
  return {outcome.error().code == Code::conflict ? "Pending" : "Error", outcome.error().text()};
}

std::optional<api::DnsStatus> describe_records(const Context& context, const DnsOutcome& outcome) {
  if (outcome.health.empty()) return std::nullopt;
  const std::optional<api::DnsStatus>& before = context.config.status.dns_status;
  const bool is_unchanged = before && before->health == outcome.health;
  const std::vector<api::TrackedRecord>& records = context.names.records;
  api::DnsStatus status{.managed_by_operator = !records.empty(),
                        .health = outcome.health,
                        .message = outcome.message,
                        .last_transition_time = is_unchanged ? before->last_transition_time : format_time(context.now),
                        .hosted_zone_id = context.wanted.zone,
                        .record_name = context.wanted.zone.empty() ? "" : context.wanted.domain};
  const auto previous = std::ranges::find_if(
      records, [&](const api::TrackedRecord& record) { return !is_wanted(record, context.wanted); });
  if (previous != records.end()) {
    status.previous_hosted_zone_id = previous->zone;
    status.previous_record_name = previous->name;
  }
  return status;
}

}  // namespace davit::controllers::exposure
