// An exception that leaves a thread ends the process. The standard library throws when the system refuses a thread or
// memory, which must cost only the work at hand.
#pragma once

#include <exception>

#include "base/result.hpp"

namespace davit {

template <class Work>
Result<> catching(const Work& work) {
  try {
    if constexpr (std::is_void_v<decltype(work())>) {
      work();
      return {};
    } else {
      return work();
    }
  } catch (const std::exception& error) {
    return fail(Code::internal, "{}", error.what());
  }
}

}  // namespace davit
