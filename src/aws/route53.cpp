#include "aws/route53.hpp"

#include <pugixml.hpp>

#include <sstream>

#include "aws/partition.hpp"
#include "base/encoding.hpp"

namespace davit::aws {
namespace {

// Of 400 load balancers each.
constexpr int max_pages = 25;

std::string plain_name(std::string_view name) {
  if (name.ends_with('.')) name.remove_suffix(1);
  return lowercase(name);
}

std::string xml_of(const pugi::xml_node& node) {
  std::ostringstream text;
  node.print(text, "", pugi::format_raw);
  return text.str();
}

Result<pugi::xml_document> parse(const http::Response& response, const char* root) {
  pugi::xml_document document;
  document.load_buffer(response.body.data(), response.body.size());
  if (!document.child(root)) return fail(Code::unavailable, "the server's answer is no {}", root);
  return document;
}

Result<pugi::xml_document> call(const std::string& path, const char* root, const std::stop_token& stop,
                                std::string body = {}) {
  static const Client client("route53");
  const Partition& partition = partition_of(client.settings().region());
  const std::string url = fmt::format("https://{}", partition.route53_host);
  const std::string custom = client.settings().custom_endpoint("route_53");
  http::Request request{.method = body.empty() ? "GET" : "POST",
                        .url = fmt::format("{}/2013-04-01/hostedzone/{}", custom.empty() ? url : custom, path),
                        .headers = {{"Content-Type", "application/xml"}},
                        .body = std::move(body),
                        .stop = stop};
  return parse(TRY(client.send(std::move(request), std::string(partition.global_region))), root);
}

void write_set(const RecordSet& set, pugi::xml_node change) {
  if (!set.xml.empty()) {
    change.append_buffer(set.xml.data(), set.xml.size());
    return;
  }
  const auto add = [](pugi::xml_node to, const char* name, const std::string& text) {
    to.append_child(name).text().set(text.c_str());
  };
  pugi::xml_node node = change.append_child("ResourceRecordSet");
  add(node, "Name", set.name + '.');
  add(node, "Type", set.type);
  if (!set.alias.empty()) {
    const pugi::xml_node target = node.append_child("AliasTarget");
    add(target, "HostedZoneId", set.alias_zone);
    add(target, "DNSName", set.alias + '.');
    add(target, "EvaluateTargetHealth", "false");
    return;
  }
  add(node, "TTL", std::to_string(set.ttl));
  pugi::xml_node records = node.append_child("ResourceRecords");
  for (const std::string& value : set.values) add(records.append_child("ResourceRecord"), "Value", value);
}

}  // namespace

Result<Zone> get_zone(const std::string& zone_id, const std::stop_token& stop) {
  const pugi::xml_document answer = TRY(call(zone_id, "GetHostedZoneResponse", stop));
  const pugi::xml_node root = answer.document_element();
  Zone zone{plain_name(root.child("HostedZone").child_value("Name"))};
  for (const pugi::xml_node server : root.first_element_by_path("DelegationSet/NameServers").children()) {
    zone.name_servers.push_back(plain_name(server.child_value()));
  }
  return zone;
}

Result<std::vector<RecordSet>> list_records(const std::string& zone_id, const std::string& name,
                                            const std::stop_token& stop) {
  const pugi::xml_document answer =
      TRY(call(fmt::format("{}/rrset?maxitems=300&name={}.", zone_id, percent_encode(name)),
               "ListResourceRecordSetsResponse", stop));
  std::vector<RecordSet> sets;
  for (const pugi::xml_node node : answer.document_element().child("ResourceRecordSets").children()) {
    if (plain_name(node.child_value("Name")) != name) continue;
    RecordSet& set = sets.emplace_back(RecordSet{.name = name,
                                                 .type = node.child_value("Type"),
                                                 .alias = plain_name(node.child("AliasTarget").child_value("DNSName")),
                                                 .ttl = node.child("TTL").text().as_llong(),
                                                 .xml = xml_of(node)});
    for (const pugi::xml_node record : node.child("ResourceRecords").children()) {
      set.values.emplace_back(record.child_value("Value"));
    }
  }
  return sets;
}

Result<> change_records(const std::string& zone_id, const RecordChanges& changes, const std::stop_token& stop) {
  if (changes.removed.empty() && changes.added.empty()) return {};
  pugi::xml_document request;
  pugi::xml_node root = request.append_child("ChangeResourceRecordSetsRequest");
  root.append_attribute("xmlns") = "https://route53.amazonaws.com/doc/2013-04-01/";
  pugi::xml_node list = root.append_child("ChangeBatch").append_child("Changes");
  const auto has_like = [](const std::vector<RecordSet>& sets, const RecordSet& set) {
    return std::ranges::any_of(
        sets, [&](const RecordSet& other) { return other.name == set.name && other.type == set.type; });
  };
  const auto add = [&](const char* action, const RecordSet& set) {
    pugi::xml_node change = list.append_child("Change");
    change.append_child("Action").text().set(action);
    write_set(set, change);
  };
  for (const RecordSet& set : changes.removed) {
    if (!has_like(changes.added, set)) add("DELETE", set);
  }
  for (const RecordSet& set : changes.added) add(has_like(changes.removed, set) ? "UPSERT" : "CREATE", set);
  TRY(call(zone_id + "/rrset/", "ChangeResourceRecordSetsResponse", stop, xml_of(root)));
  return {};
}

Result<std::string> find_alias_zone(const std::string& host, const std::stop_token& stop) {
  if (!host.contains(".elb.") || !is_aws_host(host)) return "";
  static const Client client("elasticloadbalancing");
  const std::string custom = client.settings().custom_endpoint("elastic_load_balancing_v2");
  http::Request request{.method = "POST",
                        .url = (custom.empty() ? client.settings().endpoint("elasticloadbalancing") : custom) + '/',
                        .headers = {{"Content-Type", "application/x-www-form-urlencoded"}},
                        .stop = stop};
  std::string next;
  for (int page = 0; page == 0 || (page < max_pages && !next.empty()); ++page) {
    request.body = "Action=DescribeLoadBalancers&Version=2015-12-01" + (page == 0 ? "" : "&Marker=" + next);
    const pugi::xml_document answer = TRY(parse(TRY(client.send(request)), "DescribeLoadBalancersResponse"));
    const pugi::xml_node result = answer.document_element().child("DescribeLoadBalancersResult");
    for (const pugi::xml_node balancer : result.child("LoadBalancers").children()) {
      if (plain_name(balancer.child_value("DNSName")) == host) return balancer.child_value("CanonicalHostedZoneId");
    }
    next = percent_encode(result.child_value("NextMarker"));
  }
  return "";
}

}  // namespace davit::aws
