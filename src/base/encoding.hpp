// Bytes as text: hex, base64 and URL escapes, and random strings in those forms.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace davit {

std::string to_hex(std::string_view bytes);
bool is_hex(std::string_view text, size_t digits);

std::string to_base64(std::string_view bytes);
void append_base64(std::string_view bytes, std::string& into);
// Line breaks are skipped.
std::optional<std::string> from_base64(std::string_view text);

// Escapes everything but RFC 3986's unreserved characters and those in `keep`.
std::string percent_encode(std::string_view text, std::string_view keep = {});
// A percent sign that starts no escape stands for itself.
std::string percent_decode(std::string_view text);

// A text file's content as UTF-8 without a byte order mark. UTF-16 is recognised by its mark.
std::string decode_text(std::string bytes);

// These are fit for secrets.
std::string random_bytes(size_t count);
std::string random_uuid();

}  // namespace davit
