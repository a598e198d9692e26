#include "base/gzip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <new>

namespace davit {
namespace {

constexpr int gzip_window = MAX_WBITS + 16;

void connect_buffers(z_stream& stream, std::string_view input, std::string& output) {
  stream.next_in = reinterpret_cast<const Bytef*>(input.data());
  stream.avail_in = static_cast<uInt>(input.size());
  stream.next_out = reinterpret_cast<Bytef*>(output.data());
  stream.avail_out = static_cast<uInt>(output.size());
}

}  // namespace

std::string gzip(std::string_view bytes) {
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, gzip_window, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  connect_buffers(stream, bytes, packed);
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

Result<std::string> gunzip(std::string_view packed, size_t limit) {
  // The last four bytes have the length.
  size_t length = 0;
  for (size_t i = 1; i <= 4 && i <= packed.size(); ++i) {
    length = (length << 8) | static_cast<unsigned char>(packed[packed.size() - i]);
  }
  std::string bytes(std::min(length, limit), '\0');
  z_stream stream{};
  if (inflateInit2(&stream, gzip_window) != Z_OK) throw std::bad_alloc();
  connect_buffers(stream, packed, bytes);
  const int outcome = inflate(&stream, Z_FINISH);
  inflateEnd(&stream);
  if (outcome != Z_STREAM_END) return fail(Code::invalid, "it is not whole gzip of at most {} bytes", limit);
  return bytes;
}

}  // namespace davit
