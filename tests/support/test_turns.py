import fcntl
import threading

from support.processes import wait_until
from support.turns import turn


def is_locked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_one_that_wants_the_gpu_alone_waits_for_those_before_it_and_none_after(folder):
    order = []

    def take(name, alone):
        with turn(folder, alone):
            order.append((name, is_locked(folder / "gpu.lock")))

    loner = threading.Thread(target=take, args=("loner", True))
    latecomer = threading.Thread(target=take, args=("latecomer", False))
    with turn(folder, alone=False):
        take("sharer", alone=False)
        loner.start()
        wait_until(lambda: is_locked(folder / "gpu-queue.lock"), "the loner to queue")
        latecomer.start()
        order.append(("first", False))
    loner.join()
    latecomer.join()
    assert order == [("sharer", False), ("first", False), ("loner", True), ("latecomer", False)]
