#include "aws/cloudwatch.hpp"

#include <pugixml.hpp>

#include "aws/client.hpp"
#include "base/encoding.hpp"

namespace davit::aws {

Result<std::optional<double>> read_metric(const MetricQuery& query, WallTime now, const std::stop_token& stop) {
  static const Client client("monitoring");
  const WallTime end = now - now.time_since_epoch() % query.period;
  std::string form = "Action=GetMetricData&Version=2010-08-01&ScanBy=TimestampDescending";
  const auto add = [&](std::string_view name, std::string_view value) {
    form += fmt::format("&{}={}", name, percent_encode(value));
  };
  const std::string statistic = "MetricDataQueries.member.1.MetricStat.";
  add("StartTime", format_time(end - query.window));
  add("EndTime", format_time(end));
  add("MetricDataQueries.member.1.Id", "metric");
  add(statistic + "Metric.Namespace", query.ns);
  add(statistic + "Metric.MetricName", query.name);
  add(statistic + "Period", std::to_string(query.period / 1s));
  add(statistic + "Stat", query.statistic);
  for (int number = 1; const auto& [name, value] : query.dimensions) {
    add(fmt::format("{}Metric.Dimensions.member.{}.Name", statistic, number), name);
    add(fmt::format("{}Metric.Dimensions.member.{}.Value", statistic, number++), value);
  }

  const std::string custom = client.settings().custom_endpoint("cloudwatch");
  const http::Response answer =
      TRY(client.send({.method = "POST",
                       .url = (custom.empty() ? client.settings().endpoint("monitoring") : custom) + '/',
                       .headers = {{"Content-Type", "application/x-www-form-urlencoded"}},
                       .body = form,
                       .timeout = 10s,
                       .stop = stop}));
  pugi::xml_document document;
  document.load_buffer(answer.body.data(), answer.body.size());
  const pugi::xml_node results =
      document.first_element_by_path("GetMetricDataResponse/GetMetricDataResult/MetricDataResults");
  const std::string_view status = results.child("member").child_value("StatusCode");
  if (!results || status == "InternalError" || status == "Forbidden") {
    return fail(Code::unavailable, "CloudWatch gave no result {}", status);
  }
  const pugi::xml_node newest = results.first_element_by_path("member/Values/member");
  if (!newest) return std::nullopt;
  if (const auto value = parse_number<double>(newest.child_value())) return value;
  return fail(Code::unavailable, "CloudWatch gave something that is not a number");
}

}  // namespace davit::aws
