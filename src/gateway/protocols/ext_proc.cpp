#include "gateway/protocols/ext_proc.hpp"

#include "gateway/protocols/protocol.hpp"
#include "http/message.hpp"

namespace davit::gateway::picker {
namespace {

constexpr const char* balancer_metadata = "envoy.lb";
constexpr const char* destination_key = "x-gateway-destination-endpoint";
constexpr const char* served_key = "x-gateway-destination-endpoint-served";

const std::string& text_in(const ext_proc::Header& header) {
  return header.raw_value().empty() ? header.value() : header.raw_value();
}

// Null if there is none.
const ext_proc::Value* find_metadata(const ProcessingRequest& message, const std::string& ns, const std::string& key) {
  const auto& namespaces = message.metadata_context().filter_metadata();
  const auto values = namespaces.find(ns);
  if (values == namespaces.end()) return nullptr;
  const auto value = values->second.fields().find(key);
  return value == values->second.fields().end() ? nullptr : &value->second;
}

}  // namespace

std::string_view header_of(const ext_proc::Headers& headers, std::string_view name) {
  for (const ext_proc::Header& header : headers.headers().headers()) {
    if (equal_ignoring_case(header.key(), name)) return text_in(header);
  }
  return {};
}

void set_header(ext_proc::HeaderMutation& mutation, std::string_view name, std::string_view value) {
  ext_proc::HeaderMutation::Setting& setting = *mutation.add_set_headers();
  setting.set_append_action(ext_proc::HeaderMutation::Setting::OVERWRITE_IF_EXISTS_OR_ADD);
  setting.mutable_header()->set_key(std::string(name));
  setting.mutable_header()->set_raw_value(std::string(value));
}

std::optional<Strings> subset_hint(const ProcessingRequest& message) {
  const ext_proc::Value* hint = find_metadata(message, "envoy.lb.subset_hint", "x-gateway-destination-endpoint-subset");
  if (hint == nullptr) return std::nullopt;
  Strings addresses;
  for (const std::string_view address : split(hint->string_value(), ',')) addresses.emplace_back(trim(address));
  for (const ext_proc::Value& address : hint->list_value().values()) addresses.push_back(address.string_value());
  return addresses;
}

std::string_view served_by(const ProcessingRequest& message) {
  const ext_proc::Value* served = find_metadata(message, balancer_metadata, served_key);
  return served == nullptr ? std::string_view() : served->string_value();
}

void set_destination(ProcessingResponse& response, ext_proc::Reply& reply, const Strings& addresses) {
  const std::string list = join(addresses, ",");
  set_header(*reply.mutable_response()->mutable_header_mutation(), destination_key, list);
  reply.mutable_response()->set_clear_route_cache(true);
  ext_proc::Value& balancer = (*response.mutable_dynamic_metadata()->mutable_fields())[balancer_metadata];
  (*balancer.mutable_struct_value()->mutable_fields())[destination_key].set_string_value(list);
}

void set_chunk(ext_proc::Reply& reply, std::string_view bytes, bool is_last) {
  ext_proc::Body& chunk = *reply.mutable_response()->mutable_body_mutation()->mutable_streamed_response();
  chunk.set_body(std::string(bytes));
  chunk.set_end_of_stream(is_last);
}

ProcessingResponse immediate_response(const LocalReply& reply, std::string_view request_id) {
  ProcessingResponse response;
  ext_proc::ImmediateResponse& answer = *response.mutable_immediate_response();
  answer.mutable_status()->set_code(reply.status);
  answer.set_body(protocol_of(Dialect::openai).format_error(reply, request_id).body);
  answer.set_details(std::string(reply.code));
  set_header(*answer.mutable_headers(), "content-type", http::json_type);
  set_header(*answer.mutable_headers(), "x-llm-d-request-dropped-reason", reply.code);
  if (reply.retry_after_seconds > 0) {
    set_header(*answer.mutable_headers(), "retry-after", std::to_string(reply.retry_after_seconds));
  }
  return response;
}

void add_headers(ext_proc::Headers& headers, const std::vector<http::Field>& fields) {
  for (const auto& [name, value] : fields) {
    ext_proc::Header& header = *headers.mutable_headers()->add_headers();
    header.set_key(lowercase(name));
    header.set_raw_value(std::string(value));
  }
}

void set_served_by(ProcessingRequest& message, const std::string& address) {
  ext_proc::Struct& balancer = (*message.mutable_metadata_context()->mutable_filter_metadata())[balancer_metadata];
  (*balancer.mutable_fields())[served_key].set_string_value(address);
}

// Envoy takes the default action, which is to append, as the order to overwrite, and pickers rely on that.
http::HeaderEdits edits_of(const ext_proc::HeaderMutation& mutation) {
  using enum http::HeaderEdit::Action;
  http::HeaderEdits edits;
  for (const std::string& name : mutation.remove_headers()) edits.push_back({remove, name});
  for (const ext_proc::HeaderMutation::Setting& setting : mutation.set_headers()) {
    edits.push_back({set, setting.header().key(), text_in(setting.header())});
  }
  std::erase_if(edits, std::not_fn(&http::HeaderEdit::is_safe));
  return edits;
}

std::string_view destination_of(const ProcessingResponse& response, const http::HeaderEdits& edits) {
  const auto& namespaces = response.dynamic_metadata().fields();
  if (const auto balancer = namespaces.find(balancer_metadata); balancer != namespaces.end()) {
    const auto& values = balancer->second.struct_value().fields();
    if (const auto named = values.find(destination_key); named != values.end()) return named->second.string_value();
  }
  const auto header = std::ranges::find_if(edits, [](const http::HeaderEdit& edit) {
    return edit.action == http::HeaderEdit::Action::set && equal_ignoring_case(edit.name, destination_key);
  });
  return header == edits.end() ? std::string_view() : header->value;
}

}  // namespace davit::gateway::picker
