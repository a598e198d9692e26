#include "gateway/refusal.hpp"

#include "base/json.hpp"

namespace davit::gateway {
namespace {

std::string_view type_of(int status) {
  switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 429: return "rate_limit_error";
    default: return status < 500 ? "invalid_request_error" : "server_error";
  }
}

}  // namespace

std::string format_error(const Refusal& refusal, std::string_view request_id) {
  const Json error{
      {"message", refusal.message}, {"type", type_of(refusal.status)}, {"param", nullptr}, {"code", refusal.code}};
  return to_text({{"type", "error"}, {"error", error}, {"request_id", request_id}});
}

}  // namespace davit::gateway
