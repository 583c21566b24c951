import sys

import pytest

from support import built, machine


@pytest.fixture
def producer(address):
    with built.package().Producer(address, memory="host") as result:
        yield result


@pytest.fixture
def connect(address, producer):
    """Makes a consumer, and waits until `producer` has admitted it."""
    consumers = []

    def make(**options):
        consumers.append(built.package().Consumer(address, **options))
        assert producer.wait_for_consumers(len(consumers), timeout=60)
        return consumers[-1]

    yield make
    for consumer in consumers:
        consumer.close()


@pytest.fixture
def script(spawn, address):
    """Runs Python source in a process of its own, with `address` defined."""

    def start(source):
        prelude = f"import cudaring, numpy as np; address = {address!r}\nif True:\n"
        return spawn([sys.executable, "-c", prelude + source], built.python_environment())

    return start


@pytest.fixture
def peer(spawn, address):
    """Runs one of the programs in peers/ on `address`."""

    def start(name, *, remove="", **options):
        words = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        program = machine.ROOT / f"tests/python/peers/{name}.py"
        env = built.python_environment(remove=remove)
        return spawn([sys.executable, program, address, *words], env)

    return start


@pytest.fixture(params=["host", pytest.param("cuda", marks=pytest.mark.gpu)])
def memory(request):
    return request.param


@pytest.fixture
def frame_of(folder):
    """Sends a Picture through a ring in that memory, and gives the frame."""
    cudaring, rings = built.package(), {}

    def send(picture, memory):
        if memory not in rings:
            address = folder / f"frames-{memory}"
            rings[memory] = (
                cudaring.Producer(address, memory=memory),
                cudaring.Consumer(address, max_held=100),
            )
            assert rings[memory][0].wait_for_consumers(timeout=60)
        producer, consumer = rings[memory]
        picture.publish(producer)
        return consumer.receive(60)

    yield send
    for ends in rings.values():
        for end in ends:
            end.close()
