#include "routing/outlier_detector.hpp"

namespace davit::routing {

void OutlierDetector::observe(Symptom symptom, TimePoint now) {
  if (symptom == Symptom::none) {
    consecutive_errors_ = 0;
    ejection_backoff_.reset();
  } else if (symptom != Symptom::unknown && !is_sick()) {
    consecutive_errors_ += symptom == Symptom::dead ? errors_to_eject : 1;
    if (is_sick()) ejected_until_ = now + ejection_backoff_.next();
  }
}

void OutlierDetector::note_dispatch(TimePoint now) {
  if (is_sick() && now >= ejected_until_) ejected_until_ = now + ejection_backoff_.next();
}

}  // namespace davit::routing
