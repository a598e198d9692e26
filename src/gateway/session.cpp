#include "gateway/session.hpp"

#include "gateway/authentication.hpp"
#include "gateway/forward.hpp"
#include "gateway/routes.hpp"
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
    Record record;

    [[nodiscard]] const ApiKey* key() const { return credential.caller ? &credential.caller->key : nullptr; }
  };

  Task<bool> serve() {
    Held held;
    entry_->has_begun = true;
    Verdict<> verdict = co_await reader_.read_head(request_);
    if (verdict) verdict = admit(held);
    if (verdict) verdict = co_await reader_.read_body(request_);
    if (verdict && held.credential.claim) verdict = admit_signed(held);
    held.record.received_bytes = request_.head_bytes + reader_.body().size();
    held.record.reading = Clock::now() - request_.began;

    worker_.busy.splice(worker_.busy.end(), worker_.owing, entry_);
    ++shared_.busy_connections;
    if (verdict) verdict = co_await answer(held);
    reader_.release_body();
    co_await conclude(verdict, std::move(held.record));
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
  Verdict<> admit_signed(Held& held) const {
    TRY(check_signature(held.credential, request_, reader_.body()));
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
    held.body = TRY(scan_body(reader_.body(), request_.content_type, shared_.settings.max_json_depth));
    held.record.model = held.body.model;
    const Route* found = TRY(find_route(held.target, held.body, *held.directory, held.key()));
    held.record.endpoint = found->endpoint;
    return found;
  }

  Verdict<std::string> describe(const Held& held) const {
    if (held.target.action != Target::Action::control) return describe_models(held.target, *held.directory, held.key());
    return sagemaker::answer_control_call(request_.field("x-amz-target"), reader_.body(), *held.directory, held.key());
  }

  Task<Verdict<>> answer(Held& held) {
    if (held.target.action != Target::Action::forward) {
      const Verdict<std::string> body = describe(held);
      if (!body) co_return std::unexpected(body.error());
      held.record.status = 200;
      const std::string head = head_for(200, *body, {});
      co_await send(head, *body);
      co_return Verdict<>();
    }
    const Verdict<const Route*> found = route(held);
    if (!found) co_return std::unexpected(found.error());
    const Caller* caller = held.credential.caller.get();
    Verdict<Permit> permit =
        caller != nullptr ? Permit::acquire(*caller, held.body.estimated_tokens, shared_.gateways, request_.began)
                          : Permit();
    if (!permit) co_return std::unexpected(permit.error());

    // A long answer must not keep an old directory in memory.
    const Route chosen = **found;
    held.directory.reset();
    const Call call{worker_,     client_,   reader_,          request_,
                    held.record, held.body, held.target.path, caller != nullptr && caller->is_administrator};
    Verdict<> verdict = co_await forward(call, chosen, held.target.route != nullptr, held.key());
    permit->settle(held.record.prompt_tokens + held.record.output_tokens);
    co_return verdict;
  }

  Task<bool> conclude(const Verdict<>& verdict, Record record) {
    std::string head;
    std::string body;
    if (!verdict) {
      record.status = verdict.error().status;
      record.error = verdict.error().code;
      if (record.status != caller_left_status) std::tie(head, body) = spell(verdict.error(), record);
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

http::Detached run_session(Worker& worker, Descriptor socket) {
  Session session(worker, std::move(socket));
  co_await session.run();
}

}  // namespace

void start_session(Worker& worker, Descriptor socket) { run_session(worker, std::move(socket)); }

}  // namespace davit::gateway
