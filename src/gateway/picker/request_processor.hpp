// One HTTP request as a proxy describes it: the picker names a replica for it, and then watches the response go by.
#pragma once

#include "gateway/dispatch/response_observer.hpp"
#include "gateway/picker/context.hpp"
#include "gateway/picker/prefill_booking.hpp"
#include "gateway/picker/stream.hpp"

namespace davit::gateway::picker {

class RequestProcessor {
 public:
  // `default_pool` is NAMESPACE/NAME, for a call that names none, and may be empty.
  RequestProcessor(const Context& context, ConnectionPool& connections, Stream& stream, const std::string& default_pool)
      : context_(context),
        settings_(context.settings),
        connections_(connections),
        stream_(stream),
        default_pool_(default_pool) {}

  // `in_progress` is the number of other calls that are open.
  http::Task<> run(size_t in_progress);

 private:
  void take_headers(ProcessingRequest opening);
  http::Task<HttpResult<>> serve(size_t in_progress);
  http::Task<HttpResult<>> read_body();
  HttpResult<> add_to_body(std::string_view bytes);
  HttpResult<> find_backend(const RouteTable& table);
  http::Task<HttpResult<>> acquire_slot();
  http::Task<HttpResult<>> acquire_slots_by_role(const RoutingInput& input);
  http::Task<HttpResult<>> await(Slot& slot);
  void name_prefill_replica(ext_proc::HeaderMutation& mutation) const;
  http::Task<> send_destination();
  http::Task<> follow_response();
  ProcessingResponse take(const ProcessingRequest& message, ResponseObserver& response);
  void follow_fallback(std::string_view served, ResponseObserver& response);

  http::Task<bool> send(const ProcessingResponse& message) { return stream_.write(message, settings_.client_timeout); }
  [[nodiscard]] std::string_view header(std::string_view name) const { return header_of(headers_, name); }

  const Context& context_;
  const Settings& settings_;
  ConnectionPool& connections_;
  Stream& stream_;
  const std::string& default_pool_;

  // A proxy that does not state its modes is taken to be set up as the Inference Extension requires.
  Modes::BodyMode request_mode_ = Modes::FULL_DUPLEX_STREAMED;
  Modes::BodyMode response_mode_ = Modes::FULL_DUPLEX_STREAMED;
  ext_proc::Headers headers_;
  std::optional<Strings> subset_;
  http::Buffer body_;
  BodyReservation reservation_{context_.body_budget, settings_};
  bool has_trailers_ = false;

  Request request_;
  RequestRecord record_;
  // For the engine; empty if the caller's is to pass.
  std::string trace_parent_;
  ParsedBody parsed_;
  Backend backend_;
  // The ids of the replicas in `subset_`.
  std::vector<std::uint64_t> allowed_;
  routing::Request routing_;
  // Empty once the response is known to come from a replica on which none is held.
  std::optional<Slot> slot_;
  // Null unless the request is split.
  std::unique_ptr<PrefillBooking> prefill_;
};

}  // namespace davit::gateway::picker
