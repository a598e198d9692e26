// AWS's partitions: the groups of regions that share a domain, such as China's.
#pragma once

#include <string_view>

namespace davit::aws {

struct Partition {
  // What its regions' names begin with.
  std::string_view region_prefix;
  std::string_view domain;
  // Route 53 has one address in each partition, and one region to sign for.
  std::string_view route53_host;
  std::string_view global_region;
};

const Partition& partition_of(std::string_view region);
// Whether `host` lies below the domain of any partition.
bool is_aws_host(std::string_view host);
// Whether `text` is safe to make part of a host name.
bool is_region_name(std::string_view text);

}  // namespace davit::aws
