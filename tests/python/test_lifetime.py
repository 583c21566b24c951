"""Forked children, and what consumers see of the way in which a program ends."""

import signal
import sys
from collections.abc import Callable

import pytest

from support import built
from support.processes import Process

cudaring = built.package()

Script = Callable[[str], Process]


def test_a_forked_child_cannot_use_its_parents_objects_or_harm_them(script):
    output = script("""
    import os, threading, warnings
    warnings.simplefilter("ignore", DeprecationWarning)
    producer = cudaring.Producer(address, memory="host")
    ring = cudaring.Consumer(address)
    idle = cudaring.Consumer(address + "-absent", connection_timeout=0)
    producer.wait_for_consumers()
    producer.publish(np.full((4, 4), 7, np.uint8))
    frame, slot = ring.receive(), producer.acquire("GRAY8", 4, 4)
    threading.Thread(target=idle.receive, daemon=True).start()  # It holds that consumer's lock.

    if (child := os.fork()) == 0:
        uses = [
            lambda: np.from_dlpack(frame), lambda: np.from_dlpack(frame, copy=True),
            lambda: np.from_dlpack(slot), lambda: producer.publish(slot), producer.stats,
            idle.receive, ring.stats, ring.fileno, lambda: list(ring),
        ]
        for use in uses:
            try:
                use()
            except cudaring.ClosedError as error:
                print("refused:", error, flush=True)
        # Files of its own, under the numbers that the parent's descriptors had.
        os.closerange(3, 100)
        files = [os.open(os.devnull, os.O_RDONLY) for _ in range(60)]
        for copy in idle, ring, producer:
            copy.close()
        del frame, slot, ring, idle, producer, uses, use, copy
        for file in files:
            os.fstat(file)
        os._exit(0)

    assert os.waitpid(child, 0)[1] == 0
    assert producer.stats().consumers[0].held == 1 and np.asarray(frame)[0, 0] == 7
    assert producer.publish(slot) and ring.receive().sequence == 2
    """).succeeds()
    assert output.count("does not survive fork()") == 9


@pytest.mark.parametrize("block", ["with producer", "if True"])
@pytest.mark.parametrize(
    ("ending", "lost"),
    [
        ("pass", False),
        ("sys.exit(0)", False),
        ("raise KeyboardInterrupt", False),
        ("sys.exit('failed')", True),
        ("sys.exit(3)", True),
        ("1 / 0", True),
    ],
)
def test_only_a_program_that_fails_is_a_lost_producer(script, address, block, ending, lost):
    with cudaring.Consumer(address, delivery="lossless", connection_timeout=0) as ring:
        program = script(f"""
    import sys
    producer = cudaring.Producer(address, memory="host")
    {block}:
        producer.wait_for_consumers()
        producer.publish(np.zeros((4, 4), np.uint8))
        {ending}
        """)
        assert ring.receive().sequence == 1
        with pytest.raises(cudaring.ProducerLostError if lost else cudaring.EndOfStream) as error:
            ring.receive()
    assert ("it failed: " in str(error.value)) == lost
    assert (program.wait() not in (0, -signal.SIGINT)) == lost


def is_lost(script: Script, address: str, source: str) -> bool:
    """Whether a consumer loses the producer that `source` makes with start(), or sees its end."""
    with cudaring.Consumer(address, delivery="lossless", connection_timeout=0) as ring:
        script(f"""
    import asyncio, multiprocessing, signal, sys
    signal.signal(signal.SIGINT, signal.default_int_handler)
    def start():
        producer = cudaring.Producer(address, memory="host")
        producer.wait_for_consumers()
        producer.publish(np.zeros((4, 4), np.uint8))
        return producer
    {source}""")
        assert ring.receive(60).sequence == 1
        with pytest.raises((cudaring.ProducerLostError, cudaring.EndOfStream)) as error:
            ring.receive(60)
    return error.type is cudaring.ProducerLostError


IN_A_CHILD = "multiprocessing.get_context('fork').Process(target=main).start()"


@pytest.mark.parametrize(
    ("call", "ending", "lost"),
    [
        ("main()", "sys.exit('failed')", True),
        ("main()", "sys.exit(0)", False),
        ("main(); input()", "return", False),
        (IN_A_CHILD, "1 / 0", True),
        (IN_A_CHILD, "sys.exit(3)", True),
        (IN_A_CHILD, "return", False),
        # From Python 3.13 on, nothing tells a child's Ctrl-C from another exit with status 1.
        (IN_A_CHILD, "raise KeyboardInterrupt", sys.version_info >= (3, 13)),
    ],
)
def test_a_producer_in_a_local_variable_is_lost_only_if_the_program_fails(
    script: Script, address: str, call: str, ending: str, lost: bool
) -> None:
    source = f"""
    def main():
        producer = start()
        {ending}
    {call}"""
    assert is_lost(script, address, source) == lost


@pytest.mark.parametrize("task", ["asyncio.create_task", "group.create_task"])
@pytest.mark.parametrize(
    ("ending", "lost"), [("signal.raise_signal(signal.SIGINT)", False), ("1 / 0", True)]
)
def test_a_task_that_is_cancelled_by_ctrl_c_is_a_clean_end(
    script: Script, address: str, task: str, ending: str, lost: bool
) -> None:
    source = f"""
    async def produce():
        with start():
            await asyncio.Event().wait()
    async def main():
        async with asyncio.TaskGroup() as group:
            task = {task}(produce())
            await asyncio.sleep(0)
            {ending}
            await asyncio.Event().wait()
    asyncio.run(main())"""
    assert is_lost(script, address, source) == lost


FORK_WITH_AN_ARRAY = """
    import os, warnings
    warnings.simplefilter("ignore", DeprecationWarning)
    with cudaring.Producer(address, memory="host") as ring, cudaring.Consumer(address) as consumer:
        ring.wait_for_consumers()
        slot = ring.acquire("GRAY8", 16, 16)
        in_slot = np.from_dlpack(slot)
        ring.publish(np.full((16, 16), 1, np.uint8))
        in_frame = np.asarray(consumer.receive())
        before = int(in_slot.sum()), int(in_frame.sum())
        wait, tell = os.pipe()
        if os.fork() == 0:
            os.read(wait, 1)
            print("unchanged:", in_slot.sum() == before[0], in_frame.sum() == before[1], flush=True)
            os._exit(0)
        del slot, in_slot, in_frame
        for number in range(2, 20):
            ring.publish(np.full((16, 16), number, np.uint8))
            assert np.asarray(consumer.receive()).min() == number
        os.write(tell, b"x")
        os.wait()
"""


def test_arrays_from_before_a_fork_keep_their_pixels_in_the_child(script):
    assert "unchanged: True True" in script(FORK_WITH_AN_ARRAY).succeeds()


def test_a_forked_child_writes_to_its_own_copy_of_a_slot(script: Script) -> None:
    script("""
    import os, warnings
    warnings.simplefilter("ignore", DeprecationWarning)
    with cudaring.Producer(address, memory="host") as ring:
        pixels = np.from_dlpack(ring.acquire("GRAY8", 16, 16))
        pixels[:] = 1
        if os.fork() == 0:
            pixels += 1
            os._exit(pixels.min())
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 2 and pixels.max() == 1
    """).succeeds()
