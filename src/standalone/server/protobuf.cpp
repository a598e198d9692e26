#include "standalone/server/protobuf.hpp"

#include <algorithm>

#include "base/encoding.hpp"

namespace davit::standalone {
namespace {

constexpr std::string_view magic{"k8s\0", 4};

enum class Type : std::uint8_t { text, texts, flag, text_map, byte_map };

struct Field {
  std::uint64_t number;
  const char* name;
  Type type;
};

// The numbers are those of Kubernetes's generated.proto files.
const std::vector<Field> metadata_fields{{1, "name", Type::text},
                                         {2, "generateName", Type::text},
                                         {3, "namespace", Type::text},
                                         {5, "uid", Type::text},
                                         {6, "resourceVersion", Type::text},
                                         {11, "labels", Type::text_map},
                                         {12, "annotations", Type::text_map},
                                         {14, "finalizers", Type::texts}};
const std::map<std::string_view, std::vector<Field>> fields_by_kind{
    {"Namespace", {}},
    {"ConfigMap", {{2, "data", Type::text_map}, {3, "binaryData", Type::byte_map}, {4, "immutable", Type::flag}}},
    {"Secret",
     {{2, "data", Type::byte_map},
      {3, "type", Type::text},
      {4, "stringData", Type::text_map},
      {5, "immutable", Type::flag}}}};

// A number's value is its own bytes.
using Message = std::multimap<std::uint64_t, std::string_view>;

Result<std::uint64_t> take_number(std::string_view& input) {
  std::uint64_t number = 0;
  for (unsigned shift = 0; shift < 64 && !input.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(input.front());
    input.remove_prefix(1);
    number |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return number;
  }
  return fail(Code::invalid, "the protobuf body ends inside a number");
}

Result<Message> split_message(std::string_view input) {
  Message message;
  while (!input.empty()) {
    const std::uint64_t tag = TRY(take_number(input));
    const std::string_view start = input;
    const std::uint64_t number = TRY(take_number(input));
    const bool is_number = tag % 8 == 0;
    if (!is_number && (tag % 8 != 2 || number > input.size())) {
      return fail(Code::invalid, "the protobuf body is malformed");
    }
    message.emplace(tag / 8, is_number ? std::string_view(start.begin(), input.begin()) : input.substr(0, number));
    if (!is_number) input.remove_prefix(number);
  }
  return message;
}

std::string_view only(const Message& message, std::uint64_t number) {
  const auto found = message.find(number);
  return found == message.end() ? std::string_view() : found->second;
}

Result<Json> read_message(const Message& message, const std::vector<Field>& fields) {
  Json object = Json::object();
  for (const auto& [number, bytes] : message) {
    const auto field = std::ranges::find(fields, number, &Field::number);
    if (field == fields.end() || bytes.empty()) continue;
    Json& value = object[field->name];
    if (field->type == Type::text) value = bytes;
    if (field->type == Type::texts) value.push_back(bytes);
    if (field->type == Type::flag) value = bytes.front() != 0;
    if (field->type == Type::text_map || field->type == Type::byte_map) {
      const Message entry = TRY(split_message(bytes));
      value[only(entry, 1)] = field->type == Type::byte_map ? to_base64(only(entry, 2)) : std::string(only(entry, 2));
    }
  }
  return object;
}

}  // namespace

Result<Json> read_protobuf(std::string_view body) {
  if (!body.starts_with(magic)) return fail(Code::invalid, "the body is not Kubernetes protobuf");
  const Message envelope = TRY(split_message(body.substr(magic.size())));
  const std::string_view kind = only(TRY(split_message(only(envelope, 1))), 2);
  const auto fields = fields_by_kind.find(kind);
  if (fields == fields_by_kind.end()) {
    return fail(Code::invalid, "a {} must be sent as JSON", kind).next_step("use kubectl apply");
  }
  const Message message = TRY(split_message(only(envelope, 2)));
  Json object = TRY(read_message(message, fields->second));
  object["metadata"] = TRY(read_message(TRY(split_message(only(message, 1))), metadata_fields));
  object["kind"] = kind;
  return object;
}

}  // namespace davit::standalone
