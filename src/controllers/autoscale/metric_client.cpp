#include "controllers/autoscale/metric_client.hpp"

#include <cmath>

#include "aws/client.hpp"
#include "aws/cloudwatch.hpp"
#include "base/encoding.hpp"
#include "engines/metrics.hpp"
#include "http/address.hpp"
#include "scaling/trigger_rule.hpp"

namespace davit::controllers::autoscale {
namespace {

constexpr Duration engine_interval = 1s;

std::uint16_t metrics_port_of(const api::Pod& pod) {
  if (const auto port = parse_number<std::uint16_t>(pod.metadata.annotation("prometheus.io/port"))) return *port;
  std::optional<std::uint16_t> first;
  for (const api::Container& container : pod.spec.containers) {
    for (const api::ContainerPort& port : container.ports) {
      if (port.name == "metrics") return port.container_port;
      if (!first) first = port.container_port;
    }
  }
  return first.value_or(8000);
}

std::string metrics_path_of(const api::Pod& pod) {
  const std::string& path = pod.metadata.annotation("prometheus.io/path");
  return path.starts_with('/') ? path : "/metrics";
}

Result<http::Response> send_query(const api::Trigger& trigger, const http::Client& client,
                                  const std::stop_token& stop) {
  http::Request request{.url = fmt::format("{}/api/v1/query?query={}", trigger.address, percent_encode(trigger.query)),
                        .headers = trigger.headers,
                        .timeout = 10s,
                        .stop = stop};
  if (!trigger.ns.empty()) request.url += "&namespace=" + percent_encode(trigger.ns);
  const http::Url url = TRY(http::parse_url(trigger.address));
  if (!url.path.starts_with("/workspaces/ws-")) return client.send(request);

  // Amazon's Prometheus, at aps-workspaces.REGION.amazonaws.com.
  static const aws::Client amazon("aps");
  const std::string_view host = url.address.host;
  return amazon.send(std::move(request),
                     host.starts_with("aps-workspaces.") ? std::string(cut(cut(host, '.').second, '.').first) : "");
}

Result<double> read_prometheus(const api::Trigger& trigger, const http::Client& client, const std::stop_token& stop) {
  const http::Response answer = TRY(send_query(trigger, client, stop));
  const Json body = parse_json(answer.body).value_or(Json());
  if (!answer.ok() || text_at(body, "status") != "success") {
    return fail(Code::unavailable, "Prometheus answered {} {}", answer.status, shorten(text_at(body, "error"), 200));
  }
  const Json::array_t& result = list_at(body, "data.result");
  const bool is_scalar = text_at(body, "data.resultType") == "scalar";
  if (!is_scalar && result.size() != 1) {
    return result.empty() ? fail(Code::not_found, "the query gives no series")
                                .next_step("end it with `or vector(0)` if that means none")
                          : fail(Code::invalid, "the query gives several series").next_step("sum them");
  }
  const Json::array_t& sample = is_scalar ? result : list_at(result.front(), "value");
  return sample.size() == 2 ? parse_number<double>(text_at(sample[1])).value_or(NAN) : NAN;
}

Result<double> read_trigger(const api::Trigger& trigger, const http::Client& client, const std::stop_token& stop) {
  double value = 0;
  if (trigger.source == api::Trigger::Source::prometheus) {
    value = TRY(read_prometheus(trigger, client, stop));
  } else {
    const aws::MetricQuery query{trigger.ns,        trigger.metric, trigger.dimensions,
                                 trigger.statistic, trigger.period, trigger.window};
    value = TRY(aws::read_metric(query, WallClock::now(), stop)).value_or(trigger.when_empty);
  }
  if (!std::isfinite(value)) return fail(Code::invalid, "its value is not a finite number");
  return value;
}

}  // namespace

Result<> check_grant(const api::Trigger& trigger, const std::string& ns, const api::Grants& grants) {
  return trigger.source == api::Trigger::Source::prometheus ? grants.check(ns, "triggerAddresses", trigger.address)
                                                            : grants.check(ns, "cloudWatch", trigger.ns);
}

Poller<double>::Latest MetricClient::read(const api::Trigger& trigger, Duration polling) {
  const Duration interval = trigger.is_cached ? polling : std::min(polling, scaling::sync_period);
  const Json query_key{trigger.address,        trigger.query,      trigger.headers,   trigger.ns,
                       trigger.metric,         trigger.dimensions, trigger.statistic, trigger.period.count(),
                       trigger.window.count(), trigger.when_empty, interval.count()};
  return triggers_.ask(to_text(query_key), trigger.address, interval,
                       [this, trigger](const std::stop_token& stop) { return read_trigger(trigger, servers_, stop); });
}

Poller<scaling::EngineLoad>::Latest MetricClient::read_engine(const api::PodPtr& pod, const ObjectKey& model) {
  keys_.on_pod_change(*pod);
  return loads_.ask(
      pod->metadata.uid + pod->status.pod_ip, model.text(), engine_interval,
      [this, pod](const std::stop_token& stop) -> Result<scaling::EngineLoad> {
        const http::Response page = TRY(keys_.scrape(*pod, metrics_port_of(*pod), metrics_path_of(*pod), stop));
        if (!page.ok()) return fail(Code::unavailable, "its metrics answer {}", page.status);
        const engines::EngineMetrics reading = TRY(engines::read_metrics(page.body));
        if (!reading.waiting || (!reading.running && !reading.cache_usage)) {
          return fail(Code::not_found, "its metrics have no known count of running and waiting requests");
        }
        return scaling::EngineLoad{reading.running.value_or(0), *reading.waiting, reading.cache_usage.value_or(0)};
      });
}

void MetricClient::sweep() {
  triggers_.sweep();
  loads_.sweep();
}

}  // namespace davit::controllers::autoscale
