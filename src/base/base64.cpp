#include <openssl/evp.h>

#include <algorithm>

#include "base/encoding.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace davit {
namespace {

#ifdef __x86_64__
// Turns 24 bytes at a time into 32 digits, by the method of Muła and Lemire, and returns how many bytes it took.
[[gnu::target("avx2")]] size_t encode_blocks(std::string_view bytes, char* out) {
  const __m256i spread = _mm256_broadcastsi128_si256(_mm_setr_epi8(1, 0, 2, 1, 4, 3, 5, 4, 7, 6, 8, 7, 10, 9, 11, 10));
  // What to add to a value in each range of the alphabet: a to z, each of ten digits, + and /, and A to Z.
  const __m256i offsets =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(71, -4, -4, -4, -4, -4, -4, -4, -4, -4, -4, -19, -16, 65, 0, 0));
  size_t done = 0;
  // Each half of a load reads four bytes more than it uses.
  for (; done + 28 <= bytes.size(); done += 24, out += 32) {
    const auto half = [&](size_t at) { return reinterpret_cast<const __m128i*>(bytes.data() + done + at); };
    const __m256i words = _mm256_shuffle_epi8(_mm256_loadu2_m128i(half(12), half(0)), spread);
    const __m256i values = _mm256_or_si256(
        _mm256_mulhi_epu16(_mm256_and_si256(words, _mm256_set1_epi32(0x0FC0FC00)), _mm256_set1_epi32(0x04000040)),
        _mm256_mullo_epi16(_mm256_and_si256(words, _mm256_set1_epi32(0x003F03F0)), _mm256_set1_epi32(0x01000010)));
    const __m256i is_capital = _mm256_cmpgt_epi8(_mm256_set1_epi8(26), values);
    const __m256i ranges = _mm256_or_si256(_mm256_subs_epu8(values, _mm256_set1_epi8(51)),
                                           _mm256_and_si256(is_capital, _mm256_set1_epi8(13)));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), _mm256_add_epi8(values, _mm256_shuffle_epi8(offsets, ranges)));
  }
  return done;
}
#endif

}  // namespace

void append_base64(std::string_view bytes, std::string& into) {
  const size_t before = into.size();
  const size_t after = before + (bytes.size() + 2) / 3 * 4;
  // OpenSSL ends its digits with a zero.
  into.resize_and_overwrite(after + 1, [&](char* text, size_t /*room*/) {
    size_t done = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) done = encode_blocks(bytes, text + before);
#endif
    EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text + before + done / 3 * 4),
                    reinterpret_cast<const unsigned char*>(bytes.data() + done), static_cast<int>(bytes.size() - done));
    return after;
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

}  // namespace davit
