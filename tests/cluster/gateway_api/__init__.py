"""Gateways and HTTPRoutes. This is a package so that its files can share one installation of the chart."""
