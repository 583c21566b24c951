import sys

import pytest

from support import built


@pytest.fixture
def producer(address):
    with built.package().Producer(address, memory="host") as result:
        yield result


@pytest.fixture
def ticking(address, spawn):
    """A producer in another process, at 50 frames a second."""
    source = f"""if True:
        import cudaring, itertools, time
        ring, start = cudaring.Producer({address!r}, memory="host"), time.monotonic()
        for count in itertools.count(1):
            ring.publish(ring.acquire("NV12", 64, 48))
            print("published")
            time.sleep(max(0, start + count / 50 - time.monotonic()))
    """
    child = spawn([sys.executable, "-c", source], built.python_environment())
    child.wait_for("published")
    return child
