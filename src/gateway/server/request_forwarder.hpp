// Takes a request that has been admitted and read to a back end: finds that, gets the caller's permits, asks a pool's
// own picker, and forwards it.
#pragma once

#include "gateway/auth/authentication.hpp"
#include "gateway/dispatch/picker_call.hpp"
#include "gateway/dispatch/route_match.hpp"
#include "gateway/server/worker.hpp"

namespace davit::gateway {

// What a request's head has settled.
struct Admitted {
  // It is let go once the back end is known, since a long response must not keep an old table in memory.
  std::shared_ptr<const RouteTable> table;
  // Empty on the gateway's own port.
  std::optional<RouteChoice> route;
  Credential credential;
  RouteMatch match;

  // If not, its route redirects it or takes it for ordinary HTTP, and it has no credential or match.
  [[nodiscard]] bool is_for_model() const { return !route || route->is_for_model(); }
};

// The request's record points into it.
class RequestForwarder {
 public:
  RequestForwarder(Worker& worker, Downstream downstream, Request& request, RequestRecord& record, Admitted& admitted)
      : worker_(worker), downstream_(downstream), request_(request), record_(record), admitted_(admitted) {}

  // A local reply means that the caller has been sent no response yet.
  http::Task<HttpResult<>> to_model();
  http::Task<HttpResult<>> to_ordinary_server();
  // For any request, once its record has its outcome. Charges the caller, and gives up what the request still holds.
  void finish();

 private:
  http::Task<HttpResult<>> pass_through();
  [[nodiscard]] RequestContext make_context(std::string_view path);
  http::Task<HttpResult<>> ask_picker(RequestContext& context);
  void follow_in_background();
  HttpResult<const Backend*> choose_backend();
  HttpResult<const Backend*> backend_by_body();
  HttpResult<const Backend*> backend_by_response();
  HttpResult<const Backend*> backend_by_query();

  Worker& worker_;
  const Downstream downstream_;
  Request& request_;
  RequestRecord& record_;
  Admitted& admitted_;

  ParsedBody parsed_;
  std::optional<StoredResponse> stored_;
  // The engine's path, where it is not the caller's.
  std::string own_path_;
  std::vector<Target> targets_;
  std::optional<Permits> permits_;
  std::unique_ptr<PickerCall> picker_;
};

}  // namespace davit::gateway
