"""Room for one frame, which a Producer lends to be filled in place."""

from typing import Self

from cudaring import _native, _streams
from cudaring._errors import ClosedError, OutOfResourcesError
from cudaring._pixels import Access, Pixels, tensor_geometry


class _Hold:
    """The slot's own reference to the native slot. Each tensor has another."""

    __slots__ = ("device", "layout", "native", "stream", "producer")

    frame: _native.NativeFrame | None = None
    private = False

    def __init__(self, producer: _native.NativeProducer, layout: _native.Layout) -> None:
        self.producer = producer
        self.layout = layout
        self.device = producer.device()
        self.stream: int | None = None
        self.native: _native.NativeSlot | None = self._acquire(None, None)

    def _acquire(self, stream: int | None, stream_owner: object) -> _native.NativeSlot:
        native = self.producer.acquire(self.layout, stream, stream_owner)
        if native is None:
            raise OutOfResourcesError(
                "No slot is free: memory is short, or too many slots are still referenced. "
                "Delete the tensors on earlier slots, or raise max_slots"
            )
        return native

    def get(self) -> _native.NativeSlot:
        if (native := self.native) is None:
            raise ClosedError("The slot has been published or released")
        return native

    def copy(self, layout: _native.Layout, on_gpu: bool, stream: _streams.Stream) -> Access:
        self.get()
        raise BufferError("A slot is there to be written in place, so it exports no copy")

    def open(self, stream: _streams.Stream) -> Access:
        self.get()
        if self.device >= 0 and self.stream is None:
            # The writer's stream has to wait for the last write to this memory, and is known only
            # now. Nothing has been written yet, so swap the slot for one acquired on that stream.
            self.native = None
            self.native = self._acquire(*stream)
            self.stream = stream.handle
        elif self.device >= 0 and self.stream != stream.handle:
            raise BufferError("A slot is written on one stream, and this is a second")
        native = self.get()
        return native, native.write(), True


class Slot(Pixels):
    """Room for a frame, from `Producer.acquire`. Pass it, or its `planes`, to a framework's
    `from_dlpack`, fill the tensors, and pass it to `Producer.publish`.

    It is not cleared between uses, so it may start out with the pixels of an earlier frame.

    Raises:
        BufferError: From `from_dlpack`, if that asks for a copy or names a second stream, or if the
            planes do not make one tensor.
        ClosedError: From `from_dlpack`, once the slot has been published or released.
        OutOfResourcesError: From the first `from_dlpack` on a GPU, if no slot is free any more.
    """

    __slots__ = ("_tensor_caps",)

    _source: _Hold

    def __init__(
        self, producer: _native.NativeProducer, layout: _native.Layout, tensor_caps: str = ""
    ) -> None:
        self._tensor_caps = tensor_caps
        self._tensor = tensor_geometry(layout, tensor_caps) if tensor_caps else None
        self._source = _Hold(producer, layout)
        self._layout = layout
        self._planes = None
        self.format, self.width, self.height = layout.format, layout.width, layout.height

    def release(self) -> None:
        """Gives the slot up unpublished. It is used again once the tensors on it are gone.

        Leaving a `with` block calls it. After `Producer.publish` has succeeded it does nothing.
        """
        self._source.native = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<cudaring.Slot {self._summary()}>"
