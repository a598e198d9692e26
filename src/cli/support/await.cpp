#include "cli/support/await.hpp"

#include <thread>

#include "api/roles.hpp"

namespace davit::cli {
namespace {

std::string describe_state(const Json& object) {
  if (object.is_null()) return "it does not exist";
  const std::string& state = text_at(object, "status.state");
  if (state.empty()) return "`davit describe` shows how it stands";
  const api::Conditions conditions = api::Conditions::read(object);
  const std::string& roles = conditions.get(api::roles_condition).message;
  return fmt::format("it is in {}{}: {}", state, roles.empty() ? "" : ", with " + roles, conditions.get(state).message);
}

}  // namespace

Result<> await_object(const kube::Client& client, const Reference& object, TimePoint deadline,
                      const std::function<Result<bool>(const Json&)>& is_met) {
  const kube::Resource resource = resource_of(client, *object.kind);
  const kube::Query query{.ns = object.key.ns, .fields = "metadata.name=" + object.key.name};
  while (true) {
    Json latest;
    const std::string version = TRY(client.list(resource, query, [&](Json found) { latest = std::move(found); }));
    if (TRY(is_met(latest))) return {};
    if (Clock::now() >= deadline) {
      return fail(Code::unavailable, "timed out waiting for {}", display_name(*object.kind, object.key.name))
          .next_step("{}", describe_state(latest));
    }

    std::stop_source finished;
    bool met = false;
    const std::jthread timer([&](const std::stop_token& cancelled) {
      if (sleep_for(deadline - Clock::now(), cancelled)) finished.request_stop();
    });
    const auto check = [&](std::string_view type, const Json& changed) {
      met = met || (type != "BOOKMARK" && is_met(type == "DELETED" ? Json() : changed).value_or(false));
      if (met) finished.request_stop();
    };
    const Result<> watched = client.watch(resource, query, version, check, finished.get_token());
    if (met) return {};
    if (!watched) sleep_for(100ms, finished.get_token());
  }
}

}  // namespace davit::cli
