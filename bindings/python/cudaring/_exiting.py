"""Closes producers when the program exits cleanly, and aborts them when it fails."""

import atexit
import signal
import sys
import threading
import weakref
from types import FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cudaring._writing_end import Stoppable

_open: "weakref.WeakSet[Stoppable]" = weakref.WeakSet()
_kept_until_exit: "list[Stoppable]" = []


def is_failure(error: BaseException) -> bool:
    """Whether the exception is a failure. Ctrl-C and an exit with status 0 are clean ends."""
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    return not (isinstance(error, KeyboardInterrupt | GeneratorExit) or _is_async_ctrl_c(error))


def _is_async_ctrl_c(error: BaseException) -> bool:
    """asyncio.run cancels its tasks on Ctrl-C, but also when another task fails."""
    asyncio = sys.modules.get("asyncio")
    if asyncio is None or not isinstance(error, asyncio.CancelledError):
        return False
    # On Ctrl-C, asyncio's SIGINT handler (a method of its Runner) first cancels the main task.
    method = getattr(signal.getsignal(signal.SIGINT), "func", None)
    if getattr(getattr(method, "__self__", None), "_interrupt_count", 0) > 0:
        return True
    # Then it raises KeyboardInterrupt, and cancels the remaining tasks while that is handled.
    cause = error.__context__
    while isinstance(cause, asyncio.CancelledError):
        cause = cause.__context__
    return isinstance(cause, KeyboardInterrupt)


def watch(producer: "Stoppable") -> None:
    """Closes or aborts the producer at exit, unless forget() is called first."""
    _open.add(producer)
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        from multiprocessing.util import Finalize

        Finalize(producer, _close_after_ctrl_c, (weakref.ref(producer),), exitpriority=0)


def forget(producer: "Stoppable") -> None:
    _open.discard(producer)


def _close_after_ctrl_c(reference: "weakref.ref[Stoppable]") -> None:
    """Runs as a multiprocessing child ends, whose exit status is 1 even after Ctrl-C.

    From Python 3.13 on, the exception is gone by then.
    """
    if isinstance(sys.exception(), KeyboardInterrupt) and (producer := reference()):
        producer.close()


def handle_last_reference(producer: "Stoppable", dropped_by: FrameType | None) -> None:
    """Stops a producer from closing cleanly when it is dropped because the program failed.

    An exception keeps the local variables of the functions that it has ended. So the code that
    drops such a producer is the code that has caught the exception.
    """
    if producer not in _open:
        return
    if dropped_by is None:
        # The interpreter itself has caught SystemExit.
        if threading.get_ident() == threading.main_thread().ident:
            _kept_until_exit.append(producer)
    elif dropped_by.f_globals.get("__name__") == "multiprocessing.process":
        # A forked child ends with os._exit, which runs no exit handler.
        status = dropped_by.f_locals.get("exitcode", 0)
        if status != 0:
            producer.abort(f"its program exited with status {status}")


@atexit.register
def _end_open_producers() -> None:
    # After an uncaught Ctrl-C, Python ends by that signal and has no exit status.
    if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        for producer in list(_open):
            producer._core.end_with_exit_status()
