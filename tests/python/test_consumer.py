"""Waiting for frames, and what ends the wait."""

import asyncio
import gc
import logging
import select
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import built
from support.processes import PATIENCE, wait_until

cudaring = built.package()

PICTURE = np.zeros((4, 4), np.uint8)

PUBLISH_AND_STAY = """
    producer = cudaring.Producer(address, memory="host")
    producer.wait_for_consumers()
    producer.publish(np.zeros((4, 4), np.uint8))
    input()
"""


def test_iteration_gives_every_frame_and_stops_at_the_end(producer, connect):
    ring = connect(delivery="lossless")

    def publish():
        for number in range(200):
            producer.publish(PICTURE + number)
        producer.finish()

    with ThreadPoolExecutor() as pool:
        pool.submit(publish)
        assert [np.from_dlpack(frame)[0, 0] for frame in ring] == list(range(200))
    with pytest.raises(cudaring.EndOfStream):
        ring.receive()


def test_a_timeout_gives_none_when_it_has_passed(connect):
    ring = connect()
    assert ring.receive(0) is None
    start = time.monotonic()
    assert ring.receive(0.25) is None
    assert time.monotonic() - start >= 0.25


def test_waiting_releases_the_gil(script):
    # With the GIL held for each slice of the wait, these thousand turns would take 100 s.
    script("""
    import threading, time
    ring = cudaring.Consumer(address, connection_timeout=None)
    threading.Thread(target=ring.receive, daemon=True).start()
    for _ in range(1000):
        time.sleep(0.0001)
    """).succeeds(timeout=30)


def test_python_exits_cleanly_with_everything_still_in_use(script):
    output = script("""
    import threading
    producer = cudaring.Producer(address, memory="host")
    ring, busy = cudaring.Consumer(address), cudaring.Consumer(address)
    producer.wait_for_consumers(2)
    producer.publish(np.zeros((4, 4), np.uint8))
    kept = np.from_dlpack(ring.receive()), np.from_dlpack(producer.acquire("RGB", 4, 4))

    def poll():
        while True:
            busy.receive(0.0001)

    threading.Thread(target=poll, daemon=True).start()
    """).succeeds()
    assert output == ""


@pytest.mark.parametrize(
    "wait",
    [
        "ring.receive()",
        "producer.wait_for_consumers(2)",
        "all(producer.publish(np.zeros((4, 4), np.uint8)) for _ in range(9))",
    ],
)
def test_ctrl_c_ends_a_wait(script, wait):
    child = script(f"""
    import signal
    signal.signal(signal.SIGINT, signal.default_int_handler)
    producer = cudaring.Producer(address, memory="host")
    ring = cudaring.Consumer(address, delivery="lossless")
    producer.wait_for_consumers()
    print("waiting")
    {wait}
    """)
    child.wait_for("waiting")
    with open(f"/proc/{child.popen.pid}/stat") as stat:
        wait_until(lambda: stat.seek(0) or stat.read().split()[2] == "S", "it to sleep")
    child.send(signal.SIGINT)
    child.wait_for("KeyboardInterrupt")


def test_closing_ends_an_iteration_on_another_thread(connect):
    ring = connect()
    with ThreadPoolExecutor() as pool:
        frames = pool.submit(list, ring)
        wait_until(frames.running, "the iteration")
        ring.close()
        assert frames.result(PATIENCE) == []
    with pytest.raises(cudaring.ClosedError):
        ring.receive()


def test_referencing_more_than_max_held_says_so_and_can_be_mended(producer, connect):
    ring = connect(max_held=2)
    for _ in range(3):
        producer.publish(PICTURE)
    tensors = [np.from_dlpack(ring.receive()) for _ in range(2)]
    with pytest.raises(cudaring.MaxHeldError, match="max_held is 2, and that many frames"):
        ring.receive()
    tensors.pop()
    assert ring.receive().sequence == 3


def test_frames_in_unreachable_cycles_do_not_count(producer, connect):
    ring = connect(max_held=1)
    producer.publish(PICTURE)
    producer.publish(PICTURE)
    gc.disable()
    try:
        cycle = [ring.receive()]
        cycle.append(cycle)
        del cycle
        assert ring.receive().sequence == 2
    finally:
        gc.enable()


def test_the_end_is_seen_at_max_held(producer, connect):
    ring = connect(max_held=2)
    producer.publish(PICTURE)
    producer.publish(PICTURE)
    producer.finish()
    assert len(list(ring)) == 2


def test_it_reconnects_on_the_same_descriptor_and_logs_the_loss(address, script, caplog):
    caplog.set_level(logging.INFO, "cudaring")
    with cudaring.Consumer(address, connection_timeout=None) as ring:
        fd, frames = ring.fileno(), []
        for _ in range(2):
            producer = script(PUBLISH_AND_STAY)
            while (frame := ring.receive(0)) is None:
                assert select.select([fd], [], [], PATIENCE)[0]
            frames.append(frame)
            producer.kill()
        assert frames[0].stream_id != frames[1].stream_id
        assert (ring.fileno(), ring.stats().reconnects) == (fd, 1)
    assert ("cudaring", logging.WARNING) in [record[:2] for record in caplog.record_tuples]
    assert f"Lost the producer at {address}" in caplog.text


def test_the_descriptor_is_quiet_while_there_is_nothing(producer, connect):
    ring = connect()
    wait_until(lambda: not ring.receive(0) and not select.select([ring], [], [], 0)[0], "quiet")
    producer.publish(PICTURE)
    assert select.select([ring], [], [], PATIENCE)[0] == [ring]


def test_a_dead_producer_is_an_error_when_lossless(address, script):
    with cudaring.Consumer(address, delivery="lossless", connection_timeout=None) as ring:
        producer = script(PUBLISH_AND_STAY)
        ring.receive()
        producer.kill()
        with pytest.raises(cudaring.ProducerLostError, match=address):
            list(ring)


def test_reconnect_always_outlasts_a_clean_end(address):
    with cudaring.Consumer(address, reconnect="always") as ring:
        for number in range(2):
            with cudaring.Producer(address, memory="host") as producer:
                producer.wait_for_consumers()
                producer.publish(PICTURE, offset=number)
                assert ring.receive().offset == number


def test_one_thread_serves_many_rings_with_async_for(folder):
    def publish(address):
        with cudaring.Producer(address, memory="host") as producer:
            producer.wait_for_consumers()
            for _ in range(50):
                producer.publish(PICTURE)
                in_step.wait(PATIENCE)  # So a reader that blocked on one ring would stop them all.

    async def read(address):
        with cudaring.Consumer(address, delivery="lossless", connection_timeout=None) as ring:
            return [frame.sequence async for frame in ring]

    async def read_all():
        return await asyncio.gather(*map(read, addresses))

    addresses = [folder / name for name in "abc"]
    in_step = threading.Barrier(len(addresses))
    with ThreadPoolExecutor(len(addresses)) as pool:
        published = pool.map(publish, addresses)
        assert asyncio.run(read_all()) == [list(range(1, 51))] * 3
        list(published)


def test_a_cancelled_wait_loses_no_frame_and_tasks_can_share_a_ring(producer, connect):
    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(ring), 0.02)
        waits = asyncio.gather(anext(ring), anext(ring))
        for _ in range(2):
            asyncio.get_running_loop().call_later(0.01, producer.publish, PICTURE)
        return await asyncio.wait_for(waits, PATIENCE)

    ring = connect()
    assert sorted(frame.sequence for frame in asyncio.run(main())) == [1, 2]


def test_each_failure_has_its_own_type(address, folder):
    with pytest.raises(cudaring.NoProducerError, match="no such socket"):
        cudaring.Consumer(address, connection_timeout=0.01).receive()
    with pytest.raises(cudaring.LimitError, match="107 bytes"):
        cudaring.Consumer(folder / ("x" * 107))
    with cudaring.Producer(address, memory="host", allow_lossless=False):
        with pytest.raises(cudaring.NoGpuError, match="shares host memory"):
            cudaring.Consumer(address, require_gpu=True).receive()
        with pytest.raises(cudaring.RefusedError, match="no lossless consumer"):
            cudaring.Consumer(address, delivery="lossless").receive()
        with pytest.raises(cudaring.AddressError, match=address):
            cudaring.Producer(address, memory="host")


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"delivery": "newest"}, ValueError, "delivery is 'newest'. Use one of: drop-oldest, "),
        ({"io_mode": "share"}, ValueError, "io_mode is 'share'"),
        ({"max_held": -1}, ValueError, "max_held is -1"),
        ({"buffer_size": 0}, ValueError, "at least 1"),
        ({"buffer_size": 2.5}, TypeError, "buffer_size has to be an integer"),
        ({"connection_timeout": float("nan")}, ValueError, "connection_timeout is nan"),
        ({"name": 5}, TypeError, "name has to be a string"),
    ],
)
def test_a_bad_option_is_named(address, options, kind, message):
    with pytest.raises(kind, match=message):
        cudaring.Consumer(address, **options)
