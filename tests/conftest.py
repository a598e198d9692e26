import contextlib

import pytest

pytest.register_assert_rewrite("support")

from support import sealed_environment  # noqa: E402


@pytest.fixture
def env(tmp_path):
    return sealed_environment(tmp_path)


@pytest.fixture
def keep():
    """Enters a context for the rest of the test."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context
