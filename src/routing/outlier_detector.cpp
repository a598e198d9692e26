#include "routing/outlier_detector.hpp"

namespace davit::routing {

void OutlierDetector::observe(HealthSignal health_signal, TimePoint now) {
  if (health_signal == HealthSignal::success) {
    consecutive_errors_ = 0;
    ejection_backoff_.reset();
  } else if (health_signal != HealthSignal::unknown && !is_ejected()) {
    consecutive_errors_ += health_signal == HealthSignal::unresponsive ? errors_to_eject : 1;
    if (is_ejected()) ejected_until_ = now + ejection_backoff_.next();
  }
}

void OutlierDetector::note_dispatch(TimePoint now) {
  if (is_ejected() && now >= ejected_until_) ejected_until_ = now + ejection_backoff_.next();
}

}  // namespace davit::routing
