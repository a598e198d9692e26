"""Whole installs, each on a cluster of its own, with the chart's defaults."""

import pytest

from support.nodes import two_nodes


@pytest.fixture
def nodes(tmp_path, keep):
    return keep(two_nodes(tmp_path))
