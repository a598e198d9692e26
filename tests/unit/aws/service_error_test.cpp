#include "aws/service_error.hpp"

#include "support.hpp"

namespace davit::aws {
namespace {

Error error_for(int status, std::string body, http::Headers headers = {}) {
  return Result<>(service_error("s3", {status, std::move(headers), std::move(body)})).error();
}

std::string xml_error(std::string_view name) { return fmt::format("<Error><Code>{}</Code></Error>", name); }

TEST(ServiceError, WhatAwsCallsRetryableIsSoWhateverItsStatus) {
  for (const char* name :
       {"RequestTimeout", "PriorRequestNotComplete", "IDPCommunicationError", "RequestLimitExceeded"}) {
    EXPECT_TRUE(error_for(400, xml_error(name)).retryable()) << name;
  }
  EXPECT_TRUE(error_for(400, R"({"__type":"com.amazonaws.acm#TooManyRequestsException"})").retryable());
  EXPECT_TRUE(error_for(400, "{}", {{"x-amzn-errortype", "ThrottlingException:detail"}}).retryable());
  EXPECT_FALSE(error_for(400, xml_error("InvalidArgument")).retryable());
  EXPECT_FALSE(error_for(403, xml_error("AccessDenied")).retryable());
}

TEST(ServiceError, OnlyARequestForFewerCallsIsThrottling) {
  EXPECT_TRUE(is_throttling(error_for(503, xml_error("SlowDown"))));
  EXPECT_TRUE(is_throttling(error_for(400, xml_error("BandwidthLimitExceeded"))));
  EXPECT_FALSE(is_throttling(error_for(400, xml_error("RequestTimeout"))));
}

}  // namespace
}  // namespace davit::aws
