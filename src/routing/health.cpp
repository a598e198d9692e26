#include "routing/health.hpp"

namespace davit::routing {

void Health::observe(Symptom symptom, TimePoint now) {
  if (symptom == Symptom::none) {
    strikes_ = 0;
    rests_.reset();
  } else if (symptom != Symptom::unknown && !is_sick()) {
    strikes_ += symptom == Symptom::dead ? strikes_to_eject : 1;
    if (is_sick()) rests_until_ = now + rests_.next();
  }
}

void Health::note_dispatch(TimePoint now) {
  if (is_sick() && now >= rests_until_) rests_until_ = now + rests_.next();
}

}  // namespace davit::routing
