// Record sets in Route 53, and the load balancers that they can stand for. Names are in lower case, with no last dot.
#pragma once

#include "aws/client.hpp"

namespace davit::aws {

struct Zone {
  std::string name;
  // None for a private zone.
  Strings name_servers;
};

struct RecordSet {
  std::string name;
  std::string type;
  // As Route 53 writes them, so text is in quotes.
  Strings values;
  // In their place, a load balancer and its own zone.
  std::string alias;
  std::string alias_zone;
  std::int64_t ttl = 300;
  // As it was read, since a deletion must repeat every detail. It is no part of a comparison.
  std::string xml;

  bool operator==(const RecordSet& other) const {
    return std::tie(name, type, values, alias) == std::tie(other.name, other.type, other.values, other.alias);
  }
};

struct RecordChanges {
  std::vector<RecordSet> removed;
  std::vector<RecordSet> added;
};

Result<Zone> get_zone(const std::string& zone_id, const std::stop_token& stop);
Result<std::vector<RecordSet>> list_records(const std::string& zone_id, const std::string& name,
                                            const std::stop_token& stop);
// All or none. It fails if a new set has appeared meanwhile.
Result<> change_records(const std::string& zone_id, const RecordChanges& changes, const std::stop_token& stop);

// The zone for an alias to `host`; empty unless that is an application or network load balancer of this account.
Result<std::string> find_alias_zone(const std::string& host, const std::stop_token& stop);

}  // namespace davit::aws
