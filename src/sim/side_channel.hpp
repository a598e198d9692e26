// How simulated engines call each other. An answer may take long, so blank lines come before it. By those, each end
// learns soon that the other has gone.
#pragma once

#include <functional>

#include "base/json.hpp"
#include "http/client.hpp"
#include "http/server.hpp"

namespace davit::sim {

// How long an engine takes to notice that a caller or a peer has left.
inline constexpr Duration hang_up_check_interval = 50ms;

// A call from another engine, while it is being answered.
class PeerCall {
 public:
  PeerCall(const http::ServerRequest& request, http::Responder& responder);

  // False once the peer has left.
  bool keep_alive() { return responder_.write("\n") && !responder_.caller_leaves_within(0s); }
  // Lets that much time pass. It fails if the peer leaves.
  Result<> hold_for(Duration duration);
  // Tells the peer something ahead of the answer.
  void notify(const Json& message);

  const std::string& path;
  const Json arguments;

 private:
  http::Responder& responder_;
};

class SideChannel {
 public:
  using Handler = std::function<Result<Json>(PeerCall&)>;

  SideChannel(http::Listener listener, Handler handler);

 private:
  http::Server server_;
};

// Safe to share between threads.
class PeerClient {
 public:
  // Gets each notice, and null as time passes. An error ends the call.
  using Progress = std::function<Result<>(const Json& notice)>;

  Result<Json> call(const http::Address& peer, std::string_view path, const Json& arguments,
                    const Progress& progress = {}) const;

 private:
  http::Client client_{{.use_proxy = false}};
};

}  // namespace davit::sim
