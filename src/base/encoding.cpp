#include "base/encoding.hpp"

#include <fmt/core.h>
#include <iconv.h>
#include <openssl/evp.h>
#include <sys/random.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <utility>

namespace davit {

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text(2 * bytes.size(), '\0');
  char* next = text.data();
  for (const unsigned char byte : bytes) {
    *next++ = digits[byte >> 4];
    *next++ = digits[byte & 0xF];
  }
  return text;
}

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

void append_base64(std::string_view bytes, std::string& into) {
  const size_t before = into.size();
  // OpenSSL ends its digits with a zero.
  into.resize_and_overwrite(before + (bytes.size() + 2) / 3 * 4 + 1, [&](char* text, size_t /*room*/) {
    return before + EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text + before),
                                    reinterpret_cast<const unsigned char*>(bytes.data()),
                                    static_cast<int>(bytes.size()));
  });
}

std::string to_base64(std::string_view bytes) {
  std::string text;
  append_base64(bytes, text);
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string dense(text);
  std::erase_if(dense, [](char c) { return c == '\n' || c == '\r'; });
  const size_t padding = dense.size() - std::min(dense.find('='), dense.size());
  if (dense.size() % 4 != 0 || padding > 2 || (padding > 0 && dense.back() != '=')) return std::nullopt;

  std::string bytes(dense.size() / 4 * 3, '\0');
  const int length =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(dense.data()), static_cast<int>(dense.size()));
  if (length < static_cast<int>(padding)) return std::nullopt;
  bytes.resize(length - padding);
  return bytes;
}

std::string percent_encode(std::string_view text, std::string_view keep) {
  constexpr std::string_view unreserved = "-._~";
  std::string encoded;
  for (const char c : text) {
    if (std::isalnum(static_cast<unsigned char>(c)) != 0 || unreserved.contains(c) || keep.contains(c)) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

std::string percent_decode(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = 0;
    const char* digits = text.data() + i + 1;
    if (text[i] == '%' && i + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      decoded += static_cast<char>(byte);
      i += 2;
    } else {
      decoded += text[i];
    }
  }
  return decoded;
}

std::string decode_text(std::string bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) return bytes.erase(0, 3);
  if (!bytes.starts_with("\xFF\xFE") && !bytes.starts_with("\xFE\xFF")) return bytes;
  std::string text(bytes.size() * 3 / 2, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv_t converter = ::iconv_open("UTF-8", "UTF-16");
  const bool failed = std::cmp_equal(::iconv(converter, &in, &in_left, &out, &out_left), SIZE_MAX);
  ::iconv_close(converter);
  text.resize(text.size() - out_left);
  return failed ? bytes : text;
}

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  for (size_t filled = 0; filled < count;) {
    const ssize_t got = ::getrandom(bytes.data() + filled, count - filled, 0);
    if (got < 0 && errno != EINTR) std::abort();  // Carrying on would hand out guessable tokens.
    filled += std::max<ssize_t>(got, 0);
  }
  return bytes;
}

std::string random_uuid() {
  std::string bytes = random_bytes(16);
  bytes[6] = static_cast<char>((bytes[6] & 0x0F) | 0x40);
  bytes[8] = static_cast<char>((bytes[8] & 0x3F) | 0x80);
  std::string text = to_hex(bytes);
  for (const size_t at : {8, 13, 18, 23}) text.insert(at, 1, '-');
  return text;
}

}  // namespace davit
