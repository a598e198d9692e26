// One request's call to an endpoint picker that is not Davit's, in which the gateway is the proxy of ext_proc. The
// picker is asked for a replica, and then told of the response.
#pragma once

#include "gateway/dispatch/downstream.hpp"
#include "gateway/dispatch/fallback.hpp"
#include "gateway/upstream/grpc_call.hpp"

namespace davit::gateway {

class PickerCall {
 public:
  PickerCall(const DispatchContext& dispatch, const ForeignPicker& picker) : dispatch_(dispatch), picker_(picker) {}
  PickerCall(const PickerCall&) = delete;
  PickerCall& operator=(const PickerCall&) = delete;
  ~PickerCall();

  // Narrows `target` to the picker's choice, once its pool has a replica. If the picker fails and the pool fails open,
  // `target` stays as it is, and the calls below do nothing. The context has the whole body.
  http::Task<HttpResult<>> choose(const RequestContext& context, const Downstream& downstream, Target& target);
  // Empty if the picker has left it as it was. It is padded as a request's is.
  [[nodiscard]] std::optional<std::string_view> new_body() const;
  // Call it once the caller's own headers have been checked, since a picker may set some that a caller may not.
  void edit(Request& request) const { http::apply_edits(edits_, request.fields); }

  // For each piece of the response's body. What comes before `report` is kept until then, or until `forget_response`.
  void observe(std::string_view piece);
  void forget_response() { early_body_.clear(); }
  // Tells who has answered, and makes the picker's changes to `head`.
  http::Task<> report(const Replica& replica, int status, std::string& head);

 private:
  // What the picker has said so far.
  struct Answer {
    bool has_headers = false;
    bool has_body = false;
    std::string destinations;
    HttpResult<> refusal;
  };

  http::Task<Result<Answer>> ask(const RequestContext& context, http::Channel& client);
  http::Task<Result<>> connect(http::Channel& client);
  void send_request(const RequestContext& context);
  Result<> take(std::string_view message, Request& request, Answer& answer);
  void send_response_body(std::string_view bytes, bool is_last);

  const DispatchContext& dispatch_;
  const ForeignPicker& picker_;
  // Empty once the picker is to hear no more.
  std::optional<GrpcCall> call_;
  http::HeaderEdits edits_;
  http::Buffer body_;
  bool has_new_body_ = false;
  std::string early_body_;
  bool has_reported_ = false;
};

}  // namespace davit::gateway
