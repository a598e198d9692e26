#include "standalone/pods/listeners.hpp"

#include <arpa/inet.h>

#include <fstream>
#include <set>

#include "base/process.hpp"

namespace davit::standalone {
namespace {

constexpr std::string_view listening_state = "0A";

std::uint32_t from_hex(std::string_view digits) {
  std::uint32_t number = 0;
  std::from_chars(digits.begin(), digits.end(), number, 16);
  return number;
}

// The kernel prints an address as 32-bit words in the machine's own byte order.
http::Address read_address(std::string_view text) {
  const auto [host, port] = cut(text, ':');
  std::array<std::uint32_t, 4> words{};
  for (size_t i = 0; i < std::min(host.size() / 8, words.size()); ++i) words[i] = from_hex(host.substr(i * 8, 8));
  std::array<char, INET6_ADDRSTRLEN> name{};
  ::inet_ntop(host.size() == 8 ? AF_INET : AF_INET6, words.data(), name.data(), name.size());
  const std::string_view written = name.data();
  return {std::string(written.starts_with("::ffff:") ? written.substr(7) : written),
          static_cast<std::uint16_t>(from_hex(port))};
}

}  // namespace

std::vector<http::Address> listeners_below(pid_t ancestor) {
  std::set<std::string> open_files;
  std::error_code error;
  for (const pid_t process : descendants_of(ancestor)) {
    for (fs::directory_iterator file(fmt::format("/proc/{}/fd", process), error); file != end(file);
         file.increment(error)) {
      open_files.insert(fs::read_symlink(*file, error));
    }
  }
  std::vector<http::Address> listeners;
  for (const char* path : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    // On a busy machine the table is megabytes long.
    std::ifstream table(path);
    for (std::string line; std::getline(table, line);) {
      std::vector<std::string_view> cells = split(line, ' ');
      std::erase(cells, "");
      if (cells.size() > 9 && cells[3] == listening_state &&
          open_files.contains(fmt::format("socket:[{}]", cells[9]))) {
        listeners.push_back(read_address(cells[1]));
      }
    }
  }
  return listeners;
}

}  // namespace davit::standalone
