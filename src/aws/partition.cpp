#include "aws/partition.hpp"

#include <algorithm>
#include <array>

#include "base/pattern.hpp"
#include "base/result.hpp"

namespace davit::aws {
namespace {

// The last takes every other region.
constexpr std::array<Partition, 8> partitions{{
    {"cn-", "amazonaws.com.cn", "route53.amazonaws.com.cn", "cn-northwest-1"},
    {"eusc-", "amazonaws.eu", "route53.amazonaws.eu", "eusc-de-east-1"},
    {"eu-isoe-", "cloud.adc-e.uk", "route53.cloud.adc-e.uk", "eu-isoe-west-1"},
    {"us-gov-", "amazonaws.com", "route53.us-gov.amazonaws.com", "us-gov-west-1"},
    {"us-iso-", "c2s.ic.gov", "route53.c2s.ic.gov", "us-iso-east-1"},
    {"us-isob-", "sc2s.sgov.gov", "route53.sc2s.sgov.gov", "us-isob-east-1"},
    {"us-isof-", "csp.hci.ic.gov", "route53.csp.hci.ic.gov", "us-isof-south-1"},
    {"", "amazonaws.com", "route53.amazonaws.com", "us-east-1"},
}};

}  // namespace

const Partition& partition_of(std::string_view region) {
  return *std::ranges::find_if(partitions,
                               [&](const Partition& each) { return region.starts_with(each.region_prefix); });
}

bool is_aws_host(std::string_view host) {
  return std::ranges::any_of(partitions,
                             [&](const Partition& each) { return host.ends_with(fmt::format(".{}", each.domain)); });
}

bool is_region_name(std::string_view text) { return matches_pattern(text, R"(^[-\w]{1,63}$)"); }

}  // namespace davit::aws
