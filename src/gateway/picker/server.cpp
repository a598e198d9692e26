#include "gateway/picker/server.hpp"

#include <absl/synchronization/mutex.h>
#include <grpc/grpc.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <future>

#include "gateway/picker/request_processor.hpp"
#include "http/tls.hpp"

namespace davit::gateway::picker {
namespace {

constexpr const char* service_name = "envoy.service.ext_proc.v3.ExternalProcessor";
constexpr Duration maintenance_interval = 100ms;
constexpr Duration unready_interval = 10ms;
// For the headers and framing around a body that comes as one message.
constexpr size_t message_overhead = size_t{1} << 20;

Result<std::shared_ptr<grpc::ServerCredentials>> credentials_for(const Options& options) {
  if (!options.tls) return grpc::InsecureServerCredentials();
  const http::Identity identity = TRY(http::make_self_signed({"davit-picker"}, 24h * 3650));
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs.push_back({identity.key, identity.certificate});
  return grpc::SslServerCredentials(tls);
}

}  // namespace

class Server::State final : grpc::CallbackGenericService {
 public:
  State(const Context& context, const Options& options) : context_(context), default_pool_(options.pool) {}

  ~State() override {
    maintenance_ = {};
    if (server_) stop_accepting();
    while (shutdown_.valid() && shutdown_.wait_for(maintenance_interval) != std::future_status::ready) {
      grpc_server_cancel_all_calls(server_->c_server());
    }
    std::promise<void> cleared;
    loop_.post([&] {
      connections_.clear();
      cleared.set_value();
    });
    cleared.get_future().wait();
  }

  Result<> listen(const http::Address& address, const std::shared_ptr<grpc::ServerCredentials>& credentials) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    int port = 0;
    builder.AddListeningPort(address.text(), credentials, &port);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.SetMaxReceiveMessageSize(
        static_cast<int>(std::min<size_t>(context_.settings.max_body_bytes + message_overhead, INT32_MAX)));
    builder.RegisterCallbackGenericService(this);
    server_ = builder.BuildAndStart();
    if (!server_ || port == 0) return fail(Code::unavailable, "the picker cannot listen on {}", address.text());

    server_->GetHealthCheckService()->SetServingStatus("liveness", true);
    set_readiness(false);
    maintain();
    maintenance_ = std::jthread([this](const std::stop_token& stop) {
      while (sleep_for(is_ready_ ? maintenance_interval : unready_interval, stop)) maintain();
    });
    return {};
  }

  [[nodiscard]] bool is_ready() const { return is_ready_; }
  [[nodiscard]] size_t open_streams() const { return open_streams_; }

 private:
  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* call) override {
    if (call->method() != process_method) return CallbackGenericService::CreateReactor(call);
    Stream* stream = std::make_unique<Stream>(loop_, *call).release();
    loop_.post([this, stream] { process(*stream); });
    return stream;
  }

  http::Detached process(Stream& stream) {
    {
      RequestProcessor processor(context_, connections_, stream, default_pool_);
      co_await processor.run(open_streams_++);
    }
    --open_streams_;
    stream.finish();
  }

  // A proxy keeps its connection for as long as it may, so it must be told to take new calls elsewhere. Those that are
  // open go on.
  void stop_accepting() {
    if (!shutdown_.valid()) shutdown_ = std::async(std::launch::async, [this] { server_->Shutdown(); });
  }

  void maintain() {
    if (shutdown_.valid()) return;
    if (!context_.is_draining) {
      accepts_until_ = Clock::now() + maintenance_interval + context_.settings.drain_delay;
    }
    loop_.post([this] { connections_.sweep(Clock::now()); });
    const bool is_ready = context_.has_caught_up() && !context_.is_draining;
    if (context_.is_draining && Clock::now() >= accepts_until_) return stop_accepting();
    if (is_ready != is_ready_) set_readiness(is_ready);
  }

  void set_readiness(bool is_ready) {
    for (const char* name : {"", "readiness", service_name}) {
      server_->GetHealthCheckService()->SetServingStatus(name, is_ready);
    }
    is_ready_ = is_ready;
  }

  Context context_;
  std::string default_pool_;
  std::atomic<size_t> open_streams_ = 0;
  ConnectionPool connections_{loop_};
  http::EventLoop loop_;
  std::unique_ptr<grpc::Server> server_;
  std::atomic<bool> is_ready_ = false;
  TimePoint accepts_until_;
  std::future<void> shutdown_;
  std::jthread maintenance_;
};

Result<std::unique_ptr<Server>> Server::start(const Context& context, const Options& options) {
  // Debian's Abseil is built with this debugging aid on, which puts every lock of gRPC's behind one global lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  auto state = std::make_unique<State>(context, options);
  TRY(state->listen(options.address, TRY(credentials_for(options))));
  return std::make_unique<Server>(std::move(state));
}

Server::Server(std::unique_ptr<State> state) : state_(std::move(state)) {}

Server::~Server() = default;

bool Server::is_ready() const { return state_->is_ready(); }

size_t Server::open_streams() const { return state_->open_streams(); }

}  // namespace davit::gateway::picker
