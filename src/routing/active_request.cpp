#include "routing/active_request.hpp"

namespace davit::routing {
namespace {

// A caller may send any name, and none that an engine lists is longer.
constexpr size_t max_model_bytes = 512;

}  // namespace

Update ActiveRequest::as_queued() const {
  return {id, arrived,
          Queued{.prompt = request->prompt,
                 .tokens = request->tokens,
                 .streamed = request->streamed,
                 .prefill = request->prefill,
                 .model = std::string(request->model.substr(0, max_model_bytes)),
                 .session = request->session,
                 .priority = place->priority,
                 .team = place->team,
                 .group = request->group,
                 .revision = request->revision,
                 .subset = {request->subset.begin(), request->subset.end()},
                 .delay = place->due - arrived,
                 .cost = place->cost,
                 .stamp = stamp}};
}

Update ActiveRequest::as_dispatched() const {
  return {id, booking.sent_at,
          Dispatched{.prompt = request->prompt,
                     .tokens = request->tokens,
                     .streamed = request->streamed,
                     .prefill = request->prefill,
                     .replica = choice.replica->id,
                     .uncached_tokens = choice.uncached_tokens,
                     .saved_tokens = choice.saved_tokens}};
}

}  // namespace davit::routing
