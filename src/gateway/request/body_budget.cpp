#include "gateway/request/body_budget.hpp"

#include "base/quantity.hpp"

namespace davit::gateway {
namespace {

// A body this small fits the block that its connection holds anyway, so large uploads cannot crowd it out.
constexpr size_t unbudgeted_bytes = size_t{16} << 10;

}  // namespace

void BodyReservation::restart(bool is_authenticated) {
  release();
  is_authenticated_ = is_authenticated;
}

HttpResult<> BodyReservation::check_length(std::uint64_t length) const {
  if (length <= settings_.max_body_bytes) return {};
  return refuse(413, "body_too_large", "the body is over the limit of {} (--max-body-size)",
                format_bytes(settings_.max_body_bytes));
}

HttpResult<> BodyReservation::grow_to(size_t bytes) {
  if (bytes <= unbudgeted_bytes) return {};
  const size_t more = bytes - std::exchange(bytes_, bytes);
  const size_t most = is_authenticated_ ? settings_.max_buffered_bytes : settings_.max_unauthenticated_bytes();
  if (total().fetch_add(more) + more <= most) return {};
  return refuse(503, "buffers_full", "{} fill the limit of {} ({}--max-buffered-size)",
                is_authenticated_ ? "request bodies" : "bodies whose signatures are yet to be checked",
                format_bytes(most), is_authenticated_ ? "" : "a sixteenth of ");
}

void BodyReservation::release() {
  if (bytes_ > 0) total() -= std::exchange(bytes_, 0);
}

}  // namespace davit::gateway
