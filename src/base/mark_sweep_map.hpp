// Objects that live for as long as each round of some loop asks for them again.
#pragma once

#include <map>
#include <utility>

namespace davit {

template <class Name, class Value>
class MarkSweepMap {
 public:
  // Made from `arguments` if the last round had none of this name. It never moves.
  template <class... Arguments>
  Value& get(const Name& name, Arguments&&... arguments) {
    current_.insert(earlier_.extract(name));
    return current_.try_emplace(name, std::forward<Arguments>(arguments)...).first->second;
  }

  void sweep() { earlier_ = std::exchange(current_, {}); }

 private:
  std::map<Name, Value> earlier_;
  std::map<Name, Value> current_;
};

}  // namespace davit
