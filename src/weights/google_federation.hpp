// Workload identity federation: Google credentials of the type external_account, which exchange a token that the
// caller has from elsewhere, such as its pod's, for one of Google's.
#pragma once

#include "base/json.hpp"
#include "http/client.hpp"

namespace davit::weights {

inline constexpr std::string_view external_account_type = "external_account";
inline constexpr std::string_view storage_scope = "https://www.googleapis.com/auth/devstorage.read_only";

// Has `access_token` and `expires_in`, as OAuth's answers do.
Result<Json> obtain_federated_token(const Json& account, const StringMap& variables, const std::stop_token& stop);

// Posts a form to an OAuth token server.
Result<Json> ask_token_server(const std::string& url, std::string form, const std::stop_token& stop);

}  // namespace davit::weights
