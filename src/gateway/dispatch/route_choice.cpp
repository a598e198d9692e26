#include "gateway/dispatch/route_choice.hpp"

#include "base/encoding.hpp"
#include "gateway/request/headers.hpp"
#include "http/host_names.hpp"

namespace davit::gateway {
namespace {

using gateway_api::RouteIndex;

// Servers differ in what they decode first, and some take a backslash for a slash or end a segment at a semicolon.
bool has_dot_segment(std::string_view path) {
  if (!path.contains('.') && !path.contains('%')) return false;
  std::string decoded = percent_decode(path);
  std::ranges::replace(decoded, '\\', '/');
  return std::ranges::any_of(split(decoded, '/'), [](std::string_view segment) {
    const std::string_view name = cut(segment, ';').first;
    return name == "." || name == "..";
  });
}

HttpResult<const RouteIndex::Entry*> find_entry(const gateway_api::Port& port, const std::string& host,
                                                const http::Head& head, const Request& request) {
  if (!request.path().starts_with('/') || has_dot_segment(request.path())) {
    return refuse(400, "malformed_request", "a path must begin with a slash, and have no . or .. segment");
  }
  const gateway_api::Listener* listener = http::find_covering(port.listeners, host);
  if (listener != nullptr && port.is_tls &&
      listener != http::find_covering(port.listeners, lowercase(request.connection->security().server_name))) {
    return refuse(421, "misdirected_request", "{} is not served on a connection for another name", shorten(host, 253));
  }
  if (const RouteIndex::Entry* entry = listener == nullptr ? nullptr : listener->routes.find(host, head)) return entry;
  return refuse(404, "no_route", "no HTTPRoute matches {}{}", shorten(host, 253), shorten(request.path(), 200));
}

void prepare_ordinary(const http::Head& head, bool is_tls, Request& request) {
  using enum http::HeaderEdit::Action;
  request.fields.clear();
  copy_end_to_end_fields(head, request.fields);
  const std::array<http::HeaderEdit, 2> origin{{{add, "X-Forwarded-For", request.connection->peer().host},
                                                {set, "X-Forwarded-Proto", is_tls ? "https" : "http"}}};
  http::apply_edits(origin, request.fields);
}

}  // namespace

void RouteChoice::edit_response(std::string& head) const { http::edit_head(filters->response_headers, head); }

TimePoint RouteChoice::deadline(TimePoint began, std::optional<TimePoint> attempt) const {
  const auto after = [](std::optional<TimePoint> start, Duration timeout) {
    return start && timeout > 0s ? *start + timeout : TimePoint::max();
  };
  return std::min(after(began, rule->timeouts.request), after(attempt, rule->timeouts.backend_request));
}

HttpResult<RouteChoice> choose_route(const GatewayRoutes& routes, const GatewayPortPtr& port, const http::Head& head,
                                     Request& request, RequestRecord& record) {
  request.dialect = Dialect::openai;
  const auto served = routes.ports.find(port);
  if (served == routes.ports.end()) {
    request.keep_alive = false;
    return refuse(404, "no_route", "the listener has been removed");
  }
  const bool is_tls = served->second->is_tls;
  const std::string host = lowercase(http::without_port(request.host));
  const RouteIndex::Entry& entry = *TRY(find_entry(*served->second, host, head, request));
  record.route = entry.rule->route;
  const gateway_api::Action& action = entry.rule->choose(draw_number());
  if (!action.fault.empty()) {
    return refuse(500, "invalid_route", "the HTTPRoute {} cannot serve this request; see its status",
                  entry.rule->route);
  }

  const gateway_api::Filters& filters = action.filters;
  const gateway_api::Match& match = *entry.match;
  const bool is_prefix = match.path_type == gateway_api::Match::PathType::prefix;
  RouteChoice choice{
      .rule = entry.rule, .filters = &filters, .path = std::string(request.path()), .host = filters.host};
  if (filters.path) choice.path = filters.path->apply(request.path(), is_prefix ? match.path.value : choice.path);
  if (filters.redirect) {
    choice.path = filters.redirect->location(is_tls, port->number, filters.host.empty() ? host : filters.host,
                                             concatenate({choice.path, request.query()}));
    return choice;
  }
  choice.destination = routes.destinations[action.backend];
  if (const auto& parts = choice.destination->parts; !parts.empty()) {
    choice.destination = parts[draw_number() % parts.size()];
  }
  if (choice.destination->is_ordinary) {
    prepare_ordinary(head, is_tls, request);
    if (choice.host.empty()) choice.host = request.host;
  }
  if (filters.request_headers.empty()) return choice;
  http::apply_edits(filters.request_headers, request.fields);
  request.content_type = request.field("content-type");
  return choice;
}

}  // namespace davit::gateway
