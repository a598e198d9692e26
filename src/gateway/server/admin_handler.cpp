#include "gateway/server/admin_handler.hpp"

#include "base/version.hpp"
#include "gateway/peers/demand_stream.hpp"
#include "gateway/peers/handshake.hpp"
#include "gateway/peers/spool_handover.hpp"

namespace davit::gateway {
namespace {

void count_replicas(const Pool& pool, const std::string& replicas, const std::string& in_flight,
                    api::Traffic& traffic) {
  for (const PoolMember& member : pool.members()) {
    api::Traffic::Counts& counts = traffic.endpoints[member.endpoint->key.text()];
    counts[replicas] = member.replicas.size();
    pool.under_lock([&] {
      for (const auto& replica : member.replicas) counts[in_flight] += replica->in_flight;
    });
  }
}

}  // namespace

void AdminHandler::operator()(const http::ServerRequest& request, http::Responder& responder) const {
  if (request.path == "/healthz") return responder.send(200, "text/plain", "ok\n");
  const bool is_report = request.path == "/metrics" || request.path == api::traffic_path;
  if (is_report && !may_read_reports(request)) return http::MetricsAccess::refuse(responder);
  if (request.path == "/metrics") return responder.send(200, metrics::content_type, metrics_page());
  if (request.path == "/demand") return answer_operator(request, responder);
  if (request.path == "/spool") return take_spool(request, responder);
  if (request.path == peer_stream_path) return state_.peers.answer(request, responder);
  if (request.path == api::traffic_path) return responder.send(200, http::json_type, to_text(traffic().json()));
  if (console_ && (request.path == "/" || request.path.starts_with("/console/"))) return console_(request, responder);
  if (request.path == "/readyz") return answer_readiness(responder);
  responder.send(404, "text/plain", "the admin routes are /healthz, /readyz and /metrics\n");
}

void AdminHandler::answer_operator(const http::ServerRequest& request, http::Responder& responder) const {
  if (!http::matches_secret(http::bearer_token(request), state_.token)) {
    return responder.send(401, "text/plain", "this route is for Davit's operator\n");
  }
  stream_demand(state_.routes, state_.telemetry.metrics, state_.cold_start, responder);
}

void AdminHandler::take_spool(const http::ServerRequest& request, http::Responder& responder) const {
  if (!http::matches_secret(request.header(api::gateway_token_header), state_.token) || !state_.telemetry.recorder) {
    return responder.send(401, "text/plain", "this route is for Davit's other gateways\n");
  }
  if (state_.is_draining) return responder.send(503, "text/plain", "it is stopping too\n");
  capture::receive_batch(*state_.telemetry.recorder, request, responder);
}

void AdminHandler::answer_readiness(http::Responder& responder) const {
  if (!is_ready_()) return responder.send(503, "text/plain", state_.is_draining ? "draining\n" : "starting\n");
  const Result<> health = state_.check_health ? state_.check_health() : Result<>();
  responder.send(health ? 200 : 503, "text/plain", (health ? "ok" : health.error().text()) + '\n');
}

bool AdminHandler::may_read_reports(const http::ServerRequest& request) const {
  if (state_.metrics_access.admits(request)) return true;
  const auto keys = state_.keys.get();
  return http::matches_secret(request.header(api::gateway_token_header), state_.token) ||
         (keys && keys->find_by_admin_token(http::bearer_token(request)));
}

api::Traffic AdminHandler::traffic() const {
  api::Traffic traffic;
  const auto table = state_.routes.get();
  const auto keys = state_.keys.get();
  if (!table || !keys) return traffic;
  for (const Backend& backend : table->backends) {
    traffic.endpoints[backend.endpoint->key.text()]["waiting"] = backend.pool->waiting();
    count_replicas(*backend.pool, "replicas", "inFlight", traffic);
    if (!backend.prefill_pool) continue;
    const Pool& prefill = *backend.prefill_pool;
    count_replicas(prefill, "prefillReplicas", "prefillInFlight", traffic);
    // The oldest of several endpoints may have no roles.
    const std::vector<PoolMember> members = prefill.members();
    if (members.empty()) continue;
    traffic.endpoints[members.front().endpoint->key.text()].insert(
        {{"prefillInFlight", 0},
         {"prefillWaiting", prefill.waiting()},
         {"prefillRequests", static_cast<std::uint64_t>(prefill.stats().requests)}});
  }
  state_.telemetry.metrics.add_to(traffic.endpoints);
  for (const auto& [id, caller] : keys->callers()) {
    const Account::Totals totals = caller->account->totals();
    traffic.keys[fmt::format("{} {}", id, caller->key.team)] = {
        {"requests", totals.requests}, {"tokens", totals.tokens}, {"inFlight", totals.in_flight}};
  }
  return traffic;
}

std::string AdminHandler::metrics_page() const {
  const auto table = state_.routes.get();
  metrics::TextEncoder page;
  page.gauge("davit_build_info", "Always 1.").sample({{"version", std::string(version())}}, 1);
  state_.peers.write(page);
  page.gauge("davit_connections", "Open connections from callers.").sample({}, static_cast<double>(state_.connections));
  page.gauge("davit_buffered_bytes", "Large request bodies in memory.")
      .sample({},
              static_cast<double>(state_.body_budget.authenticated_bytes + state_.body_budget.unauthenticated_bytes));
  if (state_.telemetry.access_log) {
    page.counter("davit_access_log_dropped_total", "Lines that could not be written.")
        .sample({}, static_cast<double>(state_.telemetry.access_log->dropped()));
  }
  if (state_.telemetry.recorder) state_.telemetry.recorder->write(page);
  if (state_.telemetry.usage) state_.telemetry.usage->write(page);
  if (state_.telemetry.tracer) state_.telemetry.tracer->write(page);
  if (state_.sign_in) state_.sign_in->write(page);
  if (table) state_.telemetry.metrics.write(*table, page);
  return page.text() + (state_.other_metrics ? state_.other_metrics() : "");
}

}  // namespace davit::gateway
