#include "gateway/session.hpp"

#include "gateway/forward.hpp"
#include "gateway/routes.hpp"
#include "http/message.hpp"

namespace davit::gateway {
namespace {

using http::Task;

class Session {
 public:
  Session(Worker& worker, Descriptor socket)
      : worker_(worker),
        shared_(worker.shared),
        client_(worker.loop, std::move(socket), shared_.certificates ? shared_.certificates->context() : nullptr),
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
    std::shared_ptr<const Caller> caller;
    Target target;
    BodyFacts body;
    Record record;

    [[nodiscard]] const ApiKey* key() const { return caller ? &caller->key : nullptr; }
  };

  Task<bool> serve() {
    Held held;
    entry_->has_begun = true;
    Verdict<> verdict = co_await reader_.read_head(request_);
    if (verdict) verdict = admit(held);
    if (verdict) verdict = co_await reader_.read_body(request_);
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
    held.caller = TRY(authenticate(request_, shared_.settings, *keys));
    if (held.caller) {
      held.record.team = held.caller->key.team;
      held.record.key_id = held.caller->key.id;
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

  Task<Verdict<>> answer(Held& held) {
    if (held.target.action != Target::Action::forward) {
      const Verdict<std::string> models = describe_models(held.target, *held.directory, held.key());
      if (!models) co_return std::unexpected(models.error());
      held.record.status = 200;
      co_await send_json(200, *models, 0);
      co_return Verdict<>();
    }
    const Verdict<const Route*> found = route(held);
    if (!found) co_return std::unexpected(found.error());
    Verdict<Permit> permit =
        held.caller ? Permit::acquire(*held.caller, held.body.estimated_tokens, shared_.gateways, request_.began)
                    : Permit();
    if (!permit) co_return std::unexpected(permit.error());

    // A long answer must not keep an old directory in memory.
    const Route chosen = **found;
    held.directory.reset();
    const Call call{worker_, client_, reader_, request_, held.record, held.body, held.target.path};
    Verdict<> verdict = co_await forward(call, chosen, held.target.route != nullptr, held.key());
    permit->settle(held.record.prompt_tokens + held.record.output_tokens);
    co_return verdict;
  }

  Task<bool> conclude(const Verdict<>& verdict, Record record) {
    if (!verdict) {
      record.status = verdict.error().status;
      record.error = verdict.error().code;
    }
    record.total = Clock::now() - request_.began;
    shared_.meters.add(record);
    if (shared_.access_log) shared_.access_log->add(request_, record);
    if (verdict || record.status == caller_left_status) co_return true;
    const std::string error = format_error(verdict.error(), request_.id);
    co_return co_await send_json(record.status, error, verdict.error().retry_after_seconds);
  }

  Task<bool> send_json(int status, const std::string& body, int retry_after_seconds) {
    request_.keep_alive = request_.keep_alive && reader_.is_between_requests() && !shared_.draining;
    http::Headers headers;
    headers.emplace_back("Content-Type", http::json_type);
    headers.emplace_back("Content-Length", std::to_string(body.size()));
    headers.emplace_back("X-Request-Id", request_.id);
    if (retry_after_seconds > 0) headers.emplace_back("Retry-After", std::to_string(retry_after_seconds));
    if (status == 401) headers.emplace_back("WWW-Authenticate", "Bearer");
    if (!request_.keep_alive) headers.emplace_back("Connection", "close");
    const std::string head = http::format_head(status, headers);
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
