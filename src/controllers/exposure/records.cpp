#include "controllers/exposure/records.hpp"

#include <algorithm>

#include "controllers/exposure/entrances.hpp"
#include "controllers/exposure/record_plan.hpp"
#include "http/dns.hpp"
#include "kube/finalizers.hpp"

namespace davit::controllers::exposure {
namespace {

constexpr Duration resolving_patience = 10min;

bool is_wanted(const Json& record, const api::Exposure& wanted) {
  return text_at(record, "zone") == wanted.zone && text_at(record, "name") == wanted.domain;
}

bool have_any_in_common(const Strings& these, const Strings& those) {
  return std::ranges::find_first_of(these, those) != these.end();
}

Result<std::vector<aws::RecordSet>> sets_at(const Visit& visit, const std::string& zone, const std::string& domain) {
  std::vector<aws::RecordSet> sets = TRY(aws::list_records(zone, domain, visit.stop));
  const std::vector<aws::RecordSet> markers = TRY(aws::list_records(zone, marker_name(domain), visit.stop));
  sets.insert(sets.end(), markers.begin(), markers.end());
  return sets;
}

Result<> check_zone(const Visit& visit, const aws::Zone& zone) {
  const std::string& domain = visit.wanted.domain;
  if (domain != zone.name && !domain.ends_with('.' + zone.name)) {
    return fail(Code::invalid, "{} is not in the zone {}", domain, zone.name);
  }
  for (std::string name = domain; name != zone.name; name = cut(name, '.').second) {
    if (std::ranges::count(TRY(aws::list_records(visit.wanted.zone, name, visit.stop)), "NS", &aws::RecordSet::type) >
        0) {
      return fail(Code::invalid, "the zone hands {} to other name servers", name).next_step("name their zone");
    }
  }
  return {};
}

Result<aws::RecordSet> record_for(const Visit& visit) {
  const std::string& domain = visit.wanted.domain;
  const std::string address = TRY(find_public_address(visit));
  if (http::is_ip_address(address)) return aws::RecordSet{domain, address.contains(':') ? "AAAA" : "A", {address}};
  const std::string zone = TRY(aws::find_alias_zone(address, visit.stop));
  if (zone.empty()) return aws::RecordSet{domain, "CNAME", {address}};
  return aws::RecordSet{.name = domain, .type = "A", .alias = address, .alias_zone = zone};
}

// Gives the time at which it was first noted.
Result<WallTime> remember(Visit& visit) {
  TRY(kube::set_finalizer(visit.client, kube::endpoints, visit.object, true));
  for (const Json& record : list_at(visit.names.memo, "records")) {
    if (is_wanted(record, visit.wanted)) return parse_time(text_at(record, "since")).value_or(visit.now);
  }
  visit.names.memo["records"].push_back(
      {{"zone", visit.wanted.zone}, {"name", visit.wanted.domain}, {"since", format_time(visit.now)}});
  TRY(visit.save());
  return visit.now;
}

// While the same name is also in an earlier zone, an answer may be that zone's, until the delegation has moved.
bool resolves(const Visit& visit, const aws::RecordSet& record, const aws::Zone& zone) {
  const http::Address& server = visit.options.dns_server;
  const Strings addresses = http::look_up_addresses(record.name, server);
  const bool is_indirect = record.type == "CNAME" || !record.alias.empty();
  if (is_indirect ? addresses.empty() : !have_any_in_common(addresses, record.values)) return false;
  const auto zones = std::ranges::count_if(list_at(visit.names.memo, "records"),
                                           [&](const Json& each) { return text_at(each, "name") == record.name; });
  return zones == 1 || zone.name_servers.empty() ||
         have_any_in_common(http::look_up_name_servers(zone.name, server), zone.name_servers);
}

Result<DnsOutcome> write_record(Visit& visit) {
  const api::Exposure& wanted = visit.wanted;
  TRY(visit.check_grant("zones", wanted.zone));
  if (visit.names.sites.empty() || visit.names.sites.front().domains != Strings{wanted.domain}) {
    return DnsOutcome{"Pending", fmt::format("waiting for a certificate for {}", wanted.domain)};
  }
  const aws::Zone zone = TRY(aws::get_zone(wanted.zone, visit.stop));
  TRY(check_zone(visit, zone));
  const aws::RecordSet record = TRY(record_for(visit));
  const auto present = TRY(sets_at(visit, wanted.zone, wanted.domain));
  const aws::RecordChanges changes = TRY(plan_record(visit.key(), record, present));
  const WallTime since = TRY(remember(visit));
  TRY(aws::change_records(wanted.zone, changes, visit.stop));

  const std::string target = record.alias.empty() ? record.values.front() : record.alias;
  if (resolves(visit, record, zone)) return DnsOutcome{"Active", fmt::format("{} leads to {}", record.name, target)};
  return DnsOutcome{
      visit.now - since > resolving_patience ? "Error" : "Pending",
      fmt::format("{} was set to {} at {}, and does not resolve yet", record.name, target, format_time(since))};
}

Result<> remove_record(const Visit& visit, const Json& record) {
  const std::string& zone = text_at(record, "zone");
  const Result<std::vector<aws::RecordSet>> present = sets_at(visit, zone, text_at(record, "name"));
  if (failed_with(present, Code::not_found)) return {};
  return aws::change_records(zone, plan_removal(visit.key(), text_at(record, "name"), TRY(present)), visit.stop);
}

Result<> remove_others(Visit& visit) {
  for (const Json& record : Json::array_t(list_at(visit.names.memo, "records"))) {
    if (is_wanted(record, visit.wanted)) continue;
    if (const Result<> removed = remove_record(visit, record); !removed && !visit.wanted.abandons_records) {
      return fail(Code::invalid, "cannot remove the record {}: {}", text_at(record, "name"), removed.error().message)
          .next_step("mend that, or leave the record behind with the annotation {}=true", api::abandon_dns_annotation);
    }
    std::erase(visit.names.memo["records"].get_ref<Json::array_t&>(), record);
  }
  return {};
}

Result<DnsOutcome> converge(Visit& visit) {
  DnsOutcome outcome = visit.wanted.zone.empty() ? DnsOutcome() : TRY(write_record(visit));
  if (outcome.health.empty() || outcome.health == "Active") TRY(remove_others(visit));
  return outcome;
}

}  // namespace

DnsOutcome keep_records(Visit& visit) {
  const Result<DnsOutcome> outcome = converge(visit);
  if (outcome) return *outcome;
  return {outcome.error().code == Code::conflict ? "Pending" : "Error", outcome.error().text()};
}

Json describe_records(const Visit& visit, const DnsOutcome& outcome) {
  if (outcome.health.empty()) return nullptr;
  const Json& before = at(visit.object, "status.dnsStatus");
  const bool is_unchanged = text_at(before, "dnsHealth") == outcome.health;
  Json status{{"managedByOperator", false},
              {"dnsHealth", outcome.health},
              {"message", outcome.message},
              {"lastTransitionTime", is_unchanged ? text_at(before, "lastTransitionTime") : format_time(visit.now)}};
  if (!visit.wanted.zone.empty()) {
    status.update({{"hostedZoneId", visit.wanted.zone}, {"recordName", visit.wanted.domain}});
  }
  for (const Json& record : list_at(visit.names.memo, "records")) {
    status["managedByOperator"] = true;
    if (is_wanted(record, visit.wanted)) continue;
    status.emplace("previousHostedZoneId", text_at(record, "zone"));
    status.emplace("previousRecordName", text_at(record, "name"));
  }
  return status;
}

}  // namespace davit::controllers::exposure
