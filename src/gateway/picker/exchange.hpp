// One HTTP request as a proxy describes it: the picker names a replica for it, and then watches the answer go by.
#pragma once

#include "gateway/picker/stream.hpp"
#include "gateway/shared.hpp"
#include "gateway/upstreams.hpp"

namespace davit::gateway::picker {

// What the exchanges of one event loop share.
struct Context {
  Shared& shared;
  // NAMESPACE/NAME of the pool for calls that name none; may be empty.
  std::string default_pool;
  IdleUpstreams upstreams;
};

// Runs on the context's event loop until the stream has been finished.
http::Detached run_exchange(Context& context, Stream& stream);

}  // namespace davit::gateway::picker
