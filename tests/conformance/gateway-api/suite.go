// Package suite keeps the official suite in go.mod. What runs is the suite's own TestConformance.
package suite

import _ "sigs.k8s.io/gateway-api/conformance"
