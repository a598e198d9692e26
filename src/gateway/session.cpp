#include "gateway/session.hpp"

#include "gateway/authentication.hpp"
#include "gateway/background_response.hpp"
#include "gateway/cors.hpp"
#include "gateway/forward.hpp"
#include "gateway/model_list.hpp"
#include "gateway/sagemaker/control.hpp"
#include "gateway/sagemaker/wire.hpp"
#include "http/message.hpp"

namespace davit::gateway {
namespace {

using http::Task;

class Session {
 public:
  Session(Worker& worker, Descriptor socket)
      : worker_(worker),
        shared_(worker.shared),
        client_(worker.loop, std::move(socket), shared_.certificates->offer()),
        reader_(client_, shared_),
        entry_(worker.owing.insert(worker.owing.end(), {&client_})) {
    ++shared_.connections;
    worker_.shed_surplus(&client_);
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    worker_.owing.erase(entry_);
    --shared_.connections;
  }

  Task<bool> run() {
    for (Duration patience = shared_.settings.client_timeout;; patience = shared_.settings.keep_alive_timeout) {
      const bool began = co_await reader_.await_request(patience);
      if (!began) co_return true;
      request_.start(Clock::now());
      co_await serve();
      if (!reader_.is_between_requests()) co_return co_await reader_.discard_input();
      if (!request_.keep_alive || worker_.closing) co_return true;
    }
  }

 private:
  // What one request holds until it has been recorded.
  struct Held {
    std::shared_ptr<const Directory> directory;
    Credential credential;
    Target target;
    BodyFacts body;
    std::optional<StoredResponse> stored;
    // The engine's path, where it is not the caller's.
    std::string own_path;
    Record record;

    [[nodiscard]] const ApiKey* key() const { return credential.caller ? &credential.caller->key : nullptr; }
    [[nodiscard]] std::string_view team_secret() const {
      return credential.caller ? credential.caller->team_secret : std::string_view();
    }
  };

  Task<bool> serve() {
    Held held;
    entry_->has_begun = true;
    Verdict<> verdict = co_await reader_.read_head(request_);
    apply_cors(shared_.settings.cors_origins, request_);
    // A browser's preflight carries no key.
    const bool needs_body = !is_preflight(request_);
    if (verdict && needs_body) verdict = admit(held);
    if (verdict && needs_body) verdict = co_await reader_.read_body(request_, !held.credential.claim);
    if (verdict && held.credential.claim) verdict = admit_signed(held);
    held.record.received_bytes = request_.head_bytes + reader_.body().size();
    held.record.reading = Clock::now() - request_.began;

    worker_.busy.splice(worker_.busy.end(), worker_.owing, entry_);
    ++shared_.busy_connections;
    Heartbeat heartbeat(client_, request_, held.record, shared_.settings);
    const bool is_forwarded = needs_body && held.target.action == Target::Action::forward;
    if (verdict && is_forwarded) verdict = co_await pass_on(held, heartbeat);
    if (verdict && !is_forwarded) verdict = co_await answer(held);
    reader_.release_body();
    co_await conclude(verdict, held.record, heartbeat);
    --shared_.busy_connections;
    worker_.owing.splice(worker_.owing.end(), worker_.busy, entry_);
    entry_->has_begun = false;
    co_return true;
  }

  // Decided on the head alone, so that a caller without a key is refused before its body takes any memory.
  Verdict<> admit(Held& held) const {
    if (const size_t limit = shared_.settings.max_connections; shared_.busy_connections >= limit) {
      return refuse(503, "too_many_connections", "all {} connections are in use (--max-connections)", limit);
    }
    held.directory = shared_.directory.get();
    const std::shared_ptr<const KeyRing> keys = shared_.keys.get();
    if (!held.directory || !keys) return refuse(503, "gateway_starting", "the gateway is starting");
    held.credential = TRY(authenticate(request_, shared_.settings, *keys));
    return held.credential.claim ? Verdict<>() : direct(held);
  }

  // A signature covers the body, so until now the caller has been told nothing of what its key reaches.
  Verdict<> admit_signed(Held& held) {
    TRY(check_signature(held.credential, request_, reader_.body()));
    TRY(reader_.accept_proof());
    return direct(held);
  }

  Verdict<> direct(Held& held) const {
    if (const ApiKey* key = held.key()) {
      held.record.team = key->team;
      held.record.key_id = key->id;
    }
    held.target = TRY(find_target(request_, *held.directory, held.key()));
    return {};
  }

  Verdict<const Route*> route(Held& held) const {
    const Route* found = TRY(held.target.response_id.empty() ? route_by_body(held) : route_by_response(held));
    held.record.endpoint = found->endpoint;
    held.record.is_model_listed =
        found->endpoint->model.empty() && held.directory->serves(*found->pool, held.body.model);
    if (const std::string_view previous = held.body.previous_response_id; !previous.empty() && previous != "null") {
      held.stored = TRY(find_response(text_of(previous), {found, 1}, held.team_secret()));
    }
    return found;
  }

  Verdict<const Route*> route_by_body(Held& held) const {
    held.body = TRY(scan_body(reader_.body(), request_.content_type, shared_.settings.max_json_depth));
    held.record.model = held.body.model;
    return find_route(held.target, held.body, *held.directory, held.key());
  }

  static Verdict<const Route*> route_by_response(Held& held) {
    const Directory& directory = *held.directory;
    const std::string_view id = held.target.response_id;
    const std::span routes =
        held.target.route != nullptr ? std::span(held.target.route, 1) : std::span(directory.pools);
    held.stored = TRY(find_response(id, routes, held.team_secret()));
    if (!may_address(held.key(), *held.stored->route, directory)) TRY(find_response(id, {}, {}));
    held.own_path = fmt::format("{}/{}{}", responses_path, held.stored->engine_id,
                                std::string_view(id.end(), held.target.path.end()));
    return held.stored->route;
  }

  Verdict<std::string> describe(const Held& held) const {
    if (held.target.action != Target::Action::control) return describe_models(held.target, *held.directory, held.key());
    return sagemaker::answer_control_call(request_.field("x-amz-target"), reader_.body(), *held.directory, held.key());
  }

  Task<Verdict<>> answer(Held& held) {
    const Verdict<http::Headers> headers = is_preflight(request_) ? answer_preflight(request_) : http::Headers();
    if (!headers) co_return std::unexpected(headers.error());
    const Verdict<std::string> body = is_preflight(request_) ? std::string() : describe(held);
    if (!body) co_return std::unexpected(body.error());
    held.record.status = 200;
    const std::string head = head_for(200, *body, *headers);
    co_await send(head, *body);
    co_return Verdict<>();
  }

  Task<Verdict<>> pass_on(Held& held, Heartbeat& heartbeat) {
    const Verdict<const Route*> found = route(held);
    if (!found) co_return std::unexpected(found.error());
    const Caller* caller = held.credential.caller.get();
    const auto tokens = held.target.response_id.empty() ? std::optional(held.body.estimated_tokens) : std::nullopt;
    Verdict<Permit> permit =
        caller != nullptr ? Permit::acquire(*caller, tokens, shared_.gateways, request_.began) : Permit();
    if (!permit) co_return std::unexpected(permit.error());

    // A long answer must not keep an old directory in memory.
    const Route chosen = **found;
    held.directory.reset();
    std::string unfinished;
    const std::string_view path = held.own_path.empty() ? held.target.path : held.own_path;
    heartbeat.start(path, held.body.streamed);
    const Call call{worker_,   client_,   reader_, request_, held.record,
                    heartbeat, held.body, path,    caller,   held.stored ? &*held.stored : nullptr,
                    unfinished};
    Verdict<> verdict = co_await forward(call, chosen, held.target.route != nullptr);
    Record& record = held.record;
    permit->settle(record.tokens.total());
    if (!unfinished.empty()) {
      follow_response(worker_, {unfinished, record.replica, std::move(*permit), shared_.meters.series_for(record),
                                std::exchange(record.tokens, {})});
    }
    co_return verdict;
  }

  Task<bool> conclude(const Verdict<>& verdict, Record& record, Heartbeat& heartbeat) {
    std::string head;
    std::string body;
    if (!verdict) {
      record.status = verdict.error().status;
      record.error = verdict.error().code;
    }
    if (!verdict && record.status != caller_left_status) {
      if (heartbeat.has_sent_head()) {
        co_await heartbeat.report(verdict.error());
      } else {
        std::tie(head, body) = spell(verdict.error(), record);
      }
    }
    record.total = Clock::now() - request_.began;
    shared_.meters.add(record);
    if (shared_.access_log) shared_.access_log->add(request_, record);
    if (record.endpoint && record.endpoint->capture) shared_.recorder->log_access(request_, record, client_);
    if (head.empty()) co_return true;
    co_return co_await send(head, body);
  }

  // The head and the body that tell the caller, in its own protocol.
  std::pair<std::string, std::string> spell(const Refusal& refusal, Record& record) {
    const sagemaker::Fault fault = request_.dialect == Dialect::plain
                                       ? sagemaker::Fault{refusal.status, {}, format_error(refusal, request_.id)}
                                       : sagemaker::translate(refusal, request_.dialect);
    http::Headers headers;
    if (!fault.name.empty()) headers.emplace_back("X-Amzn-ErrorType", fault.name);
    if (refusal.retry_after_seconds > 0) {
      headers.emplace_back("Retry-After", std::to_string(refusal.retry_after_seconds));
    }
    if (fault.status == 401) headers.emplace_back("WWW-Authenticate", "Bearer");
    std::string head = head_for(fault.status, fault.body, std::move(headers));
    record.sent_status = fault.status;
    record.sent_bytes = head.size() + fault.body.size();
    return {std::move(head), fault.body};
  }

  std::string head_for(int status, std::string_view body, http::Headers headers) {
    request_.keep_alive = request_.keep_alive && reader_.is_between_requests() && !shared_.draining;
    headers.insert(headers.end(), request_.answer_headers.begin(), request_.answer_headers.end());
    headers.emplace_back("Content-Type",
                         request_.dialect == Dialect::control ? sagemaker::control_type : http::json_type);
    headers.emplace_back("Content-Length", std::to_string(body.size()));
    headers.emplace_back("X-Request-Id", request_.id);
    if (request_.dialect != Dialect::plain) headers.emplace_back("x-amzn-RequestId", request_.id);
    if (!request_.keep_alive) headers.emplace_back("Connection", "close");
    return http::format_head(status, headers);
  }

  Task<bool> send(std::string_view head, std::string_view body) {
    std::array<std::string_view, 2> pieces{head, request_.method == "HEAD" ? std::string_view() : body};
    const http::Io outcome = co_await client_.write(pieces, shared_.settings.client_timeout);
    request_.keep_alive = request_.keep_alive && outcome == http::Io::ok;
    co_return true;
  }

  Worker& worker_;
  Shared& shared_;
  http::Channel client_;
  RequestReader reader_;
  Request request_;
  Worker::Clients::iterator entry_;
};

// Even to read its request would hold a descriptor that the rest of the process may need.
void turn_away(const Descriptor& socket, Shared& shared) {
  const Refusal refusal = out_of_descriptors();
  shared.meters.add({.status = refusal.status, .error = refusal.code});
  if (shared.certificates->is_required()) return;
  const std::string body = format_error(refusal, "");
  const std::string answer = http::format_head(refusal.status, {{"Content-Type", std::string(http::json_type)},
                                                                {"Content-Length", std::to_string(body.size())},
                                                                {"Retry-After", "1"},
                                                                {"Connection", "close"}}) +
                             body;
  ::send(socket.get(), answer.data(), answer.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  // Closing with input unread would reset the connection.
  ::recv(socket.get(), nullptr, INT_MAX, MSG_TRUNC | MSG_DONTWAIT);
}

http::Detached run_session(Worker& worker, Descriptor socket) {
  Session session(worker, std::move(socket));
  co_await session.run();
}

}  // namespace

void start_session(Worker& worker, Descriptor socket) {
  socket = worker.fit_in(std::move(socket));
  if (socket.get() > worker.shared.settings.max_descriptor) return turn_away(socket, worker.shared);
  run_session(worker, std::move(socket));
}

}  // namespace davit::gateway
