#include "aws/partition.hpp"

#include "aws/settings.hpp"
#include "support.hpp"

namespace davit::aws {
namespace {

TEST(Partition, EachHasItsOwnDomain) {
  for (const auto& [region, domain] : StringMap{{"eu-west-1", "amazonaws.com"},
                                                {"us-gov-west-1", "amazonaws.com"},
                                                {"cn-north-1", "amazonaws.com.cn"},
                                                {"eusc-de-east-1", "amazonaws.eu"},
                                                {"us-iso-east-1", "c2s.ic.gov"},
                                                {"us-isob-east-1", "sc2s.sgov.gov"},
                                                {"eu-isoe-west-1", "cloud.adc-e.uk"},
                                                {"us-isof-south-1", "csp.hci.ic.gov"}}) {
    EXPECT_EQ(Settings().endpoint("sts", region), fmt::format("https://sts.{}.{}", region, domain));
    EXPECT_TRUE(is_aws_host(fmt::format("fs-1.fsx.{}.{}", region, domain)));
  }
  EXPECT_FALSE(is_aws_host("fs-1.fsx.amazonaws.com.example.org"));
}

}  // namespace
}  // namespace davit::aws
