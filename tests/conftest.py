import contextlib

import pytest

pytest.register_assert_rewrite("support")

from support import sealed_environment  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--fault-seed", type=int, default=1, help="chooses the faults' order and victims")
    parser.addoption("--fault-minutes", type=float, default=0, help="repeats the faults for this long")


@pytest.fixture
def env(tmp_path):
    return sealed_environment(tmp_path)


@pytest.fixture
def keep():
    """Enters a context for the rest of the test."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context
