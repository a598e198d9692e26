"""The Gateway API's own suite, with its GATEWAY-HTTP profile."""

import pytest

SUITE = "gateway-api"
EXTENDED_FEATURES = [
    "GatewayHTTPListenerIsolation",
    "GatewayHTTPSListenerDetectMisdirectedRequests",
    "GatewayPort8080",
    "HTTPRoute303RedirectStatusCode",
    "HTTPRoute307RedirectStatusCode",
    "HTTPRoute308RedirectStatusCode",
    "HTTPRouteBackendProtocolH2C",
    "HTTPRouteBackendProtocolWebSocket",
    "HTTPRouteBackendRequestHeaderModification",
    "HTTPRouteBackendTimeout",
    "HTTPRouteDestinationPortMatching",
    "HTTPRouteHostRewrite",
    "HTTPRouteMethodMatching",
    "HTTPRouteNamedRouteRule",
    "HTTPRouteParentRefPort",
    "HTTPRoutePathRedirect",
    "HTTPRoutePathRewrite",
    "HTTPRoutePortRedirect",
    "HTTPRouteQueryParamMatching",
    "HTTPRouteRequestTimeout",
    "HTTPRouteResponseHeaderModification",
    "HTTPRouteSchemeRedirect",
]


@pytest.fixture(scope="module")
def finished(suite):
    suite.run("--conformance-profiles=GATEWAY-HTTP", f"--supported-features={','.join(EXTENDED_FEATURES)}")
    return suite


def test_every_core_test_passes(finished):
    finished.assert_all_passed("core", 36)


def test_every_test_of_a_supported_extended_feature_passes(finished):
    finished.assert_all_passed("extended", 25)
    # The suite ignores a feature that it does not know.
    assert finished.profile["extended"]["supportedFeatures"] == EXTENDED_FEATURES
