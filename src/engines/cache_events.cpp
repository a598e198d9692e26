#include "engines/cache_events.hpp"

#include <algorithm>

#include "base/json.hpp"

namespace davit::engines {
namespace {

constexpr std::int64_t max_block_size = 1 << 16;

// Older events are lists that begin with the type and may stop early. Newer ones are maps.
const Json& field(const Json& record, size_t position, std::string_view name) {
  return record.is_array() && position < record.size() ? record[position] : member(record, name);
}

// An integer, signed or not, or bytes of which the last eight count.
Result<std::uint64_t> read_block(const Json& name) {
  if (name.is_number_integer()) return name.get<std::uint64_t>();
  if (!name.is_binary()) return fail(Code::invalid, "a block's hash is neither an integer nor bytes");
  std::uint64_t number = 0;
  for (const std::uint8_t byte : name.get_binary()) number = (number << 8) | byte;
  return number;
}

// SGLang gives a salt a field, which its events in the form of a list have in a map, at the place of vLLM's lora_name.
std::string named_salt(const Json& record) {
  return text_at_or(record, "cache_salt", text_at(field(record, 7, "metadata"), "cache_salt"));
}

Result<> read_stored(const Json& record, CacheEvent& event) {
  if (const Json& parent = field(record, 2, "parent_block_hash"); !parent.is_null()) {
    event.parent = TRY(read_block(parent));
  }
  for (const Json& token : list_at(field(record, 3, "token_ids"))) {
    if (!token.is_number_integer()) return fail(Code::invalid, "token_ids holds something that is not a token");
    event.tokens.push_back(token.get<std::uint32_t>());
  }
  const std::int64_t block_size = integer_at(field(record, 4, "block_size"), "", -1);
  if (block_size < (event.tokens.empty() ? 0 : 1) || block_size > max_block_size) {
    return fail(Code::invalid, "block_size is missing or out of range");
  }
  event.block_size = static_cast<std::uint32_t>(block_size);

  const bool has_adapter =
      integer_at(field(record, 5, "lora_id"), "") > 0 || !text_at(field(record, 7, "lora_name")).empty();
  const Json::array_t& extra_keys = list_at(field(record, 8, "extra_keys"));
  if (has_adapter || event.tokens.empty()) return {};
  // vLLM has it as the first block's extra key, where nothing else but an adapter is a bare text.
  const bool has_salt_key =
      !event.parent && !extra_keys.empty() && extra_keys.front().size() == 1 && extra_keys.front().front().is_string();
  if (!event.parent) event.salt = has_salt_key ? text_at(extra_keys.front().front()) : named_salt(record);
  const auto keyed =
      std::ranges::find_if_not(extra_keys.begin() + (has_salt_key ? 1 : 0), extra_keys.end(), &Json::empty);
  event.plain_blocks = std::min(event.blocks.size(), event.tokens.size() / event.block_size);
  if (keyed != extra_keys.end()) event.plain_blocks = std::min<size_t>(event.plain_blocks, keyed - extra_keys.begin());
  return {};
}

}  // namespace

Result<std::vector<CacheEvent>> decode_cache_events(std::string_view payload) {
  const Json batch = TRY(parse_message_pack(payload));
  const Json& records = field(batch, 1, "events");
  if (!records.is_array()) return fail(Code::invalid, "the message holds no list of events");
  std::vector<CacheEvent> events;
  for (const Json& record : records) {
    const std::string& type = text_at(field(record, 0, "type"));
    if (type.empty()) return fail(Code::invalid, "an event has no type");
    if (type == "AllBlocksCleared") events.emplace_back();
    if (type != "BlockStored" && type != "BlockRemoved") continue;

    CacheEvent& event =
        events.emplace_back(type == "BlockStored" ? CacheEvent::Type::stored : CacheEvent::Type::removed);
    const Json& names = field(record, 1, "block_hashes");
    if (!names.is_array()) return fail(Code::invalid, "a {} event has no block_hashes", type);
    for (const Json& name : names) event.blocks.push_back(TRY(read_block(name)));
    if (event.type == CacheEvent::Type::stored) TRY(read_stored(record, event));
  }
  return events;
}

}  // namespace davit::engines
