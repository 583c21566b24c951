"""The exceptions."""


class Error(Exception):
    """The base of every exception of this package."""


class InvalidArgumentError(Error, ValueError):
    """An option, a format or a tensor cannot be used."""


class LimitError(Error, ValueError):
    """A size, a count or a length is over one of the library's limits."""


class AddressError(Error):
    """The socket path is in use, is not a socket, or is forbidden to this user."""


class NoProducerError(Error):
    """No producer answered in time."""


class RefusedError(Error):
    """The producer turned this consumer away."""


class IncompatibleError(Error):
    """The other end speaks another protocol."""


class ProtocolError(Error):
    """The other end broke the protocol."""


class ProducerLostError(Error):
    """The producer died, and `reconnect` forbids waiting for the next."""


class OutOfResourcesError(Error):
    """Memory, slots or file descriptors have run out."""


class NoGpuError(Error):
    """There is no driver, or not the GPU that is needed."""


class CudaError(Error):
    """A CUDA call failed."""


class SystemCallError(Error):
    """A system call failed."""


class ClosedError(Error):
    """The object was closed, released or published before this call."""


class MaxHeldError(Error):
    """Another frame was asked for while `max_held` are referenced."""


class EndOfStream(Error):
    """The producer ended its stream, and every frame has been delivered."""


_BY_CODE: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: LimitError,
    3: AddressError,
    4: NoProducerError,
    5: RefusedError,
    6: IncompatibleError,
    7: ProtocolError,
    8: ProducerLostError,
    9: OutOfResourcesError,
    10: NoGpuError,
    11: CudaError,
    12: SystemCallError,
    13: ClosedError,
}


def class_of(code: int) -> type[Error]:
    """The exception for a cudaring::ErrorCode."""
    return _BY_CODE.get(code, Error)
