"""The compatibility gate: the last release, built from git history, against the current build."""

import pytest

from compat import builds
from support import built


@pytest.fixture(scope="session")
def release():
    built.package()  # Only the default profile has all the parts.
    return builds.released()


@pytest.fixture(params=["released producer", "released consumer"])
def ends(request, release):
    """The builds of the producer and of the consumer."""
    pair = release, builds.CURRENT
    return pair if request.param == "released producer" else pair[::-1]
