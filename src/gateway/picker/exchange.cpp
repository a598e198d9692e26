#include "gateway/picker/exchange.hpp"

#include "gateway/edited_body.hpp"
#include "gateway/picker/answer.hpp"
#include "gateway/picker/pool_choice.hpp"
#include "gateway/tokenize.hpp"

namespace davit::gateway::picker {
namespace {

using http::Task;

// Envoy's default limit on a message from the picker is a little more.
constexpr size_t max_chunk_bytes = 62'000;
constexpr size_t max_fallbacks = 2;

// In both, the proxy holds the headers back, and sends the body, or as much as its buffer takes, in one message.
bool is_buffered(Modes::BodyMode mode) { return mode == Modes::BUFFERED || mode == Modes::BUFFERED_PARTIAL; }

Answer::Sight sight_in(Modes::BodyMode mode) {
  if (mode == Modes::NONE) return Answer::Sight::nothing;
  return is_buffered(mode) ? Answer::Sight::at_its_end : Answer::Sight::as_it_comes;
}

class Exchange {
 public:
  Exchange(Context& context, Stream& stream)
      : context_(context), shared_(context.shared), settings_(shared_.settings), stream_(stream) {
    ++shared_.picker_streams;
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() {
    release_body();
    --shared_.picker_streams;
  }

  Task<bool> run() {
    std::optional<ProcessingRequest> opening = co_await stream_.read(settings_.client_timeout);
    if (opening && !opening->has_request_headers()) stream_.reject("a call must begin with the request's headers");
    if (!opening || !stream_.is_open()) co_return false;
    begin(std::move(*opening));

    Verdict<> verdict = co_await read_body();
    record_.reading = Clock::now() - request_.began;
    if (verdict) verdict = co_await pick();
    if (verdict) {
      co_await announce();
      release_body();
      co_await follow_answer();
    } else {
      record_.status = verdict.error().status;
      record_.error = verdict.error().code;
      if (record_.status != caller_left_status) co_await send(immediate_response(verdict.error(), request_.id));
    }
    record_.total = Clock::now() - request_.began;
    shared_.meters.add(record_);
    if (shared_.access_log) shared_.access_log->add(request_, record_);
    co_return true;
  }

 private:
  // A proxy that does not state its modes is taken to be set up as the Inference Extension requires.
  void begin(ProcessingRequest opening) {
    headers_ = std::move(*opening.mutable_request_headers());
    subset_ = subset_hint(opening);
    if (opening.has_protocol_config()) {
      request_mode_ = opening.protocol_config().request_body_mode();
      response_mode_ = opening.protocol_config().response_body_mode();
    }
    if (headers_.end_of_stream()) request_mode_ = Modes::NONE;
    request_.start(Clock::now());
    request_.method = header(":method");
    request_.target = header(":path");
    if (const std::string_view id = header("x-request-id"); !id.empty()) request_.id = shorten(id, 128);
  }

  // In the other modes the proxy cannot be given a destination once it has sent the body, so the headers must do.
  Task<Verdict<>> read_body() {
    if (shared_.picker_streams > settings_.max_connections) {
      co_return refuse(503, "too_many_connections", "all {} streams are in use (--max-connections)",
                       settings_.max_connections);
    }
    if (is_buffered(request_mode_)) {
      ProcessingResponse go_on;
      go_on.mutable_request_headers();
      co_await send(go_on);
    }
    for (bool has_more = is_buffered(request_mode_) || request_mode_ == Modes::FULL_DUPLEX_STREAMED; has_more;) {
      const std::optional<ProcessingRequest> message = co_await stream_.read(settings_.client_timeout);
      if (!message) co_return caller_left();
      if (auto hint = subset_hint(*message)) subset_ = std::move(hint);
      has_trailers_ = message->has_request_trailers();
      has_more = !has_trailers_ && !message->request_body().end_of_stream() && !is_buffered(request_mode_);
      if (const Verdict<> kept = keep(message->request_body().body()); !kept) co_return kept;
    }
    co_return Verdict<>();
  }

  Verdict<> keep(std::string_view bytes) {
    if (body_.size() + bytes.size() > settings_.max_body_bytes) {
      return refuse(413, "body_too_large", "the body is longer than {} bytes (--max-body-size)",
                    settings_.max_body_bytes);
    }
    body_.append(bytes);
    shared_.buffered_bytes += bytes.size();
    if (shared_.buffered_bytes <= settings_.max_buffered_bytes) return {};
    return refuse(503, "gateway_overloaded", "too many request bodies are in memory (--max-buffered-size)");
  }

  void release_body() {
    shared_.buffered_bytes -= body_.size();
    body_.clear();
  }

  Verdict<> find_route() {
    const std::shared_ptr<const Directory> directory = shared_.directory.get();
    if (!directory) return refuse(503, "gateway_starting", "the picker is starting");
    facts_ = TRY(scan_body(body_.view(), header("content-type"), settings_.max_json_depth));
    record_.model = facts_.model;
    const std::string named = stream_.metadata("x-davit-pool");
    route_ = TRY(choose_pool(
        {named.empty() ? context_.default_pool : named, stream_.authority(), subset_, facts_.model}, *directory));
    record_.endpoint = route_.endpoint;
    record_.is_model_listed = directory->serves(*route_.pool, facts_.model);
    return {};
  }

  Task<Verdict<>> pick() {
    if (const Verdict<> found = find_route(); !found) co_return found;
    const std::string salt = text_of(facts_.cache_salt);
    const Inquiry inquiry{facts_, body_.view(), request_.path(), [this](std::string_view name) { return header(name); },
                          salt};
    if (const Verdict<> allowed = check_kv_transfer(inquiry, *route_.endpoint); !allowed) co_return allowed;
    claim_ = route_.policy->describe(inquiry);
    claim_.streamed = claim_.streamed && sight_in(response_mode_) == Answer::Sight::as_it_comes;
    for (const std::string_view name : {"x-gateway-model-name-rewrite", "x-llm-d-model-name-rewrite"}) {
      if (!header(name).empty()) claim_.model = header(name);
    }
    if (subset_) allowed_ = replicas_among(*subset_, *route_.pool);
    claim_.subset = allowed_;
    if ((subset_ && allowed_.empty()) || !route_.pool->has_replica_for(claim_)) {
      co_return refuse(503, "no_endpoint", "the pool has no ready endpoint{}", subset_ ? " that the proxy allows" : "");
    }
    if (route_.policy->strategy == routing::Strategy::kv_aware) {
      claim_.token_blocks = co_await tokenize(inquiry, claim_, *route_.pool, context_.upstreams);
    }

    Slot& slot = slot_.emplace(*route_.pool, claim_);
    const TimePoint began = Clock::now();
    while (slot.was_queued()) {
      if (!stream_.is_open()) co_return caller_left();
      const std::optional<Duration> wait = slot.time_to_wait({settings_.queue_timeout, 0s}, stream_.waker());
      if (!wait) break;
      co_await stream_.pause(*wait);
    }
    record_.queued = Clock::now() - began;
    co_return slot.verdict();
  }

  Task<bool> announce() {
    record_.attempts = 1;
    record_.endpoint = slot_->endpoint();
    record_.replica = slot_->replica();
    record_.why_chosen = slot_->reason();
    Strings addresses = slot_->fallbacks(max_fallbacks);
    addresses.insert(addresses.begin(), slot_->replica()->host);
    std::string body;
    for (const EditedBody renamed(body_.view(), facts_, slot_->model()); const auto piece : renamed.after({})) {
      body += piece;
    }

    ProcessingResponse response;
    const bool is_held = is_buffered(request_mode_);
    ext_proc::Reply& reply = is_held ? *response.mutable_request_body() : *response.mutable_request_headers();
    set_destination(response, reply, addresses);
    const bool is_renamed = body != body_.view();
    if (is_held ? is_renamed : !body.empty()) {
      set_header(*reply.mutable_response()->mutable_header_mutation(), "content-length", std::to_string(body.size()));
    }
    if (is_held && is_renamed) reply.mutable_response()->mutable_body_mutation()->set_body(body);
    co_await send(response);
    if (request_mode_ != Modes::FULL_DUPLEX_STREAMED) co_return true;

    // In this mode the proxy has kept nothing, and sends on only what comes back.
    std::string_view rest = body;
    do {
      const std::string_view chunk = rest.substr(0, max_chunk_bytes);
      rest.remove_prefix(chunk.size());
      response.Clear();
      set_chunk(*response.mutable_request_body(), chunk, rest.empty() && !has_trailers_);
      co_await send(response);
    } while (!rest.empty());
    response.mutable_request_trailers();
    if (has_trailers_) co_await send(response);
    co_return true;
  }

  Task<bool> follow_answer() {
    bool has_ended = false;
    while (!has_ended) {
      const std::optional<ProcessingRequest> message = co_await stream_.read(settings_.answer_timeout);
      if (!message) break;
      has_ended = message->response_headers().end_of_stream() || message->response_body().end_of_stream() ||
                  message->has_response_trailers();
      const ProcessingResponse reply = take(*message);
      if (reply.response_case() == ProcessingResponse::RESPONSE_NOT_SET) stream_.reject("the message is out of turn");
      if (has_ended) answer_.finish(true, facts_);
      co_await send(reply);
    }
    if (!has_ended) answer_.finish(false, facts_);
    co_return true;
  }

  ProcessingResponse take(const ProcessingRequest& message) {
    ProcessingResponse reply;
    if (message.has_request_body()) reply.mutable_request_body();
    if (message.has_request_trailers()) reply.mutable_request_trailers();
    if (message.has_response_trailers()) reply.mutable_response_trailers();
    if (message.has_response_headers()) {
      reply.mutable_response_headers();
      if (const std::string_view served = served_by(message); !served.empty()) follow_fallback(served);
      const ext_proc::Headers& headers = message.response_headers();
      answer_.take_headers(parse_number<int>(header_of(headers, ":status")).value_or(0),
                           header_of(headers, "content-type"),
                           headers.end_of_stream() ? Answer::Sight::nothing : sight_in(response_mode_));
    }
    if (message.has_response_body()) {
      const ext_proc::Body& chunk = message.response_body();
      ext_proc::Reply& echo = *reply.mutable_response_body();
      if (response_mode_ == Modes::FULL_DUPLEX_STREAMED) set_chunk(echo, chunk.body(), chunk.end_of_stream());
      answer_.take_body(chunk.body());
    }
    return reply;
  }

  // If the proxy has had to use another replica, the request is booked there, unless that one is over its limits.
  void follow_fallback(std::string_view served) {
    if (!slot_ || served == slot_->replica()->host) return;
    slot_->note(routing::Symptom::server_error);
    slot_.reset();
    ++record_.attempts;
    record_.replica = nullptr;
    allowed_ = replicas_among({std::string(served)}, *route_.pool);
    if (allowed_.empty()) return;
    claim_.subset = allowed_;
    claim_.streamed = false;
    answer_.note_fallback();
    const Slot& slot = slot_.emplace(*route_.pool, claim_);
    if (slot.was_queued() || !slot.verdict()) return slot_.reset();
    record_.replica = slot.replica();
  }

  Task<bool> send(const ProcessingResponse& message) { return stream_.write(message, settings_.client_timeout); }
  [[nodiscard]] std::string_view header(std::string_view name) const { return header_of(headers_, name); }

  Context& context_;
  Shared& shared_;
  const Settings& settings_;
  Stream& stream_;

  Modes::BodyMode request_mode_ = Modes::FULL_DUPLEX_STREAMED;
  Modes::BodyMode response_mode_ = Modes::FULL_DUPLEX_STREAMED;
  ext_proc::Headers headers_;
  std::optional<Strings> subset_;
  http::Buffer body_;
  bool has_trailers_ = false;

  Request request_;
  Record record_;
  BodyFacts facts_;
  Route route_;
  std::vector<std::uint64_t> allowed_;
  routing::Request claim_;
  std::optional<Slot> slot_;
  Answer answer_{request_, record_, slot_};
};

}  // namespace

http::Detached run_exchange(Context& context, Stream& stream) {
  {
    Exchange exchange(context, stream);
    co_await exchange.run();
  }
  stream.finish();
}

}  // namespace davit::gateway::picker
