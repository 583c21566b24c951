"""A frame on loan from a producer."""

from typing import Any, Literal, Self

from cudaring import _native, _streams
from cudaring._conversion import host_picture
from cudaring._errors import ClosedError
from cudaring._pixels import Access, Pixels, tensor_geometry
from cudaring._results import Carrier, application_bytes, marked_origin

Progress = Literal["pending", "finished", "unfinished"]
_PROGRESS: tuple[Progress, ...] = ("pending", "finished", "unfinished")


class _Hold:
    """The frame's own reference to the native frame. Each tensor has another."""

    __slots__ = ("device", "frame", "private")

    def __init__(self, native: _native.NativeFrame, device: int, private: bool) -> None:
        self.frame: _native.NativeFrame | None = native
        self.device = device
        self.private = private

    def get(self) -> _native.NativeFrame:
        if (native := self.frame) is None:
            raise ClosedError("The frame has been released")
        return native

    def open(self, stream: _streams.Stream) -> Access:
        native = self.get()
        return native, _read_on(native, stream), self.private

    def copy(self, layout: _native.Layout, on_gpu: bool, stream: _streams.Stream) -> Access:
        native = self.get()
        if stream.handle == _streams.PER_THREAD_HANDLE:
            _read_on(native, stream)
        copy = native.clone(layout, on_gpu, *stream)
        return copy, _read_on(copy, stream), True


def _read_on(native: _native.NativeFrame, stream: _streams.Stream) -> int:
    if stream.handle == _streams.PER_THREAD_HANDLE:
        # The release may run on another thread. The legacy stream waits for every thread's stream.
        native.read_on(*_streams.DEFAULT)
    return native.read_on(*stream)


class Frame(Pixels, Carrier):
    """A frame from a Consumer. Pass it, or one of its `planes`, to a framework's `from_dlpack`.

    Its slot returns to the producer once the frame is released or deleted, every tensor made from
    it is deleted, and the GPU work on the streams that use it has ended.
    """

    __slots__ = (
        "_address",
        "_carried",
        "_id",
        "caps",
        "capture_time_ns",
        "dropped_before",
        "duration_ns",
        "flags",
        "keyframe",
        "metadata",
        "offset",
        "origin",
        "pts_ns",
        "publish_time_ns",
        "sequence",
        "stream_id",
        "stream_time_ns",
    )

    _source: _Hold

    caps: str
    sequence: int
    stream_id: int
    pts_ns: int | None
    duration_ns: int | None
    capture_time_ns: int
    publish_time_ns: int
    dropped_before: int
    offset: int | None
    flags: int  #: GstBufferFlags.
    keyframe: bool  #: False if the picture is known not to have been a keyframe.
    stream_time_ns: int | None  #: Its position in its file.
    origin: tuple[int, int]  #: Its `stream_id` and `sequence` in the first ring of a chain.
    metadata: bytes  #: The application's bytes.

    def __init__(
        self, native: _native.NativeFrame, layout: _native.Layout, address: str, private: bool
    ) -> None:
        (
            device,
            self.format,
            self.width,
            self.height,
            self.caps,
            self.sequence,
            self.stream_id,
            self.pts_ns,
            self.duration_ns,
            self.capture_time_ns,
            self.publish_time_ns,
            self.dropped_before,
            self.offset,
            self.flags,
            self.keyframe,
            self.stream_time_ns,
            origin,
            batched_by,
            self._carried,
            self._id,
        ) = native.describe()
        self.origin = marked_origin(origin, batched_by)
        self.metadata = application_bytes(self._carried)
        self._source = _Hold(native, device, private)
        self._layout = layout
        self._planes = None
        is_tensor = self.format == _native.tensor_format
        self._tensor = tensor_geometry(layout, self.caps) if is_tensor else None
        self._address = address

    @property
    def writable(self) -> bool:
        """Whether this is a private copy. The producer's own memory is mapped read-only."""
        return self._source.private

    @property
    def progress(self) -> Progress:
        """How far the producer's GPU work has come. An "unfinished" frame may be torn."""
        return _PROGRESS[self._source.get().progress()]

    def read_on(self, stream: object) -> None:
        """Registers one more stream on which tensors of this frame are used.

        The stream waits for the producer's work, and the frame's release waits for the stream.
        `from_dlpack` does this for the current stream.

        Args:
            stream: A PyTorch or CuPy stream, or a handle that stays valid until the slot goes back.

        Raises:
            ClosedError: The frame has been released.
        """
        self._source.open(_streams.named(stream))

    def to_numpy(self, channels: Literal["RGB", "BGR", "GRAY"] = "RGB") -> Any:
        """A converted copy in host memory, as OpenCV or Pillow take it. It waits for the GPU.

        It is not resized for non-square pixels, so region coordinates apply. HDR is tone-mapped.

        Returns:
            A uint8 array of (height, width, 3), or of (height, width) for "GRAY".

        Raises:
            InvalidArgumentError: `to_tensor` cannot read the frame's format.
            ClosedError: The frame has been released.
        """
        return host_picture(self._source.get(), self.width, self.height, channels)

    def release(self) -> None:
        """Gives up this reference to the slot. Tensors that were made from it stay valid."""
        self._source.frame = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<cudaring.Frame {self.sequence}: {self._summary()}>"
