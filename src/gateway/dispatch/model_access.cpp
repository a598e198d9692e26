#include "gateway/dispatch/model_access.hpp"

#include <algorithm>

#include "gateway/request/headers.hpp"

namespace davit::gateway {
namespace {

// It reads the replica's guarded part.
bool may_answer(const Replica& replica, std::string_view name, const ApiKey& key) {
  const api::Endpoint& endpoint = *replica.endpoint;
  const auto is_granted = [&](std::string_view model) { return key.grants(endpoint.key.ns, model); };
  const std::string& base = endpoint.model.empty() ? replica.base_model : endpoint.model;
  if (name.empty() || name == replica.engine_model) return is_granted(base);
  // A name that is not listed may be an adapter that was just loaded, or may get the base model.
  return is_granted(name) && (std::ranges::count(replica.models, name) > 0 || base.empty() || is_granted(base));
}

}  // namespace

HttpResult<> check_grant(const RequestContext& context, std::string_view model, const Pool& pool, const Slot& slot) {
  const ApiKey* key = context.key();
  const bool asks_about_response = context.stored != nullptr && !needs_model(context.path);
  if (key == nullptr || key->models.empty() || asks_about_response) return {};
  const Replica& replica = *slot.replica();
  std::vector<std::string_view> names;
  // A rewrite is its owner's word on what a granted name means.
  if (model == context.parsed.model && overriding_adapter(context, replica).empty()) names.push_back(model);
  // SGLang takes an adapter from a field of its own.
  if (!context.parsed.adapter.empty()) names.push_back(context.parsed.adapter);
  // Where /invocations is sent no adapter header, by the caller or by plan_edits, the base model answers.
  const std::string_view in_header = context.request.field(adapter_header);
  if (!in_header.empty() || (context.path == "/invocations" && !slot.is_for_adapter())) names.push_back(in_header);
  pool.under_lock(
      [&] { std::erase_if(names, [&](std::string_view name) { return may_answer(replica, name, *key); }); });
  if (names.empty()) return {};
  return refuse(404, "model_not_found", "there is no model \"{}\" for this key; GET /v1/models lists those there are",
                shorten(names.front().empty() ? model : names.front(), 100));
}

}  // namespace davit::gateway
