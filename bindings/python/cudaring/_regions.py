"""Publishes what a model found, beside the cameras and with none of their pixels."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, overload

from cudaring import _native
from cudaring._arguments import Address, length_ns, text
from cudaring._batch import Batch
from cudaring._frame import Frame
from cudaring._results import Region, plain_regions
from cudaring._writing_end import Stoppable


class RegionProducer(Stoppable):
    """Keeps a ring of packets for each camera, with a packet for each frame that a model has seen.

    The regions of the camera `door` are at `door.NAME`, for a PacketConsumer, `cudaringregions`,
    `cudaring view` and `cudaring record`. A ring starts with its camera's first result, and has the
    camera's permissions. It ends once the camera has been gone for 5 s. `with` is as on a Producer.

    Args:
        name: Made of letters, digits, - and _. It cannot be "video" or "audio".
        history: Seconds for which results are kept.
        dir: The folder for the rings. By default each is beside its camera.

    Raises:
        InvalidArgumentError, LimitError: An option cannot be used.
    """

    _core: _native.NativeRegionProducer

    def __init__(
        self,
        name: str,
        history: float = _native.default_region_history_ns / 1e9,
        dir: Address | None = None,
    ) -> None:
        folder = b"" if dir is None else os.fsencode(dir)
        super().__init__(
            _native.NativeRegionProducer(text("name", name), length_ns("history", history), folder)
        )

    @overload
    def publish(self, frames: Batch, regions: Iterable[Iterable[Region]], /) -> None: ...
    @overload
    def publish(self, frames: Frame, regions: Iterable[Region], /) -> None: ...
    def publish(self, frames: Batch | Frame, regions: Iterable[Any]) -> None:
        """Publishes a packet for each frame, with its regions, origin, size and capture time.

        It copies no pixel, and waits for no consumer. Frames may come in any order.

        Args:
            frames: A batch or a frame, which may have been released.
            regions: A frame's regions, in its pixels. For a batch, a list for each frame, as from
                `to_regions`. An empty list says that the model found nothing.

        Raises:
            InvalidArgumentError, LimitError: The number of lists or a region is wrong, and nothing
                was published. Or a ring's address is too long.
            AddressError: A camera's ring cannot be made. The other cameras have their regions.
            ClosedError: The producer is closed.
        """
        source: _native.BatchSources | _native.FrameId
        if isinstance(frames, Batch):
            source = frames._get_sources()
            lists = regions if isinstance(regions, list) else _read_in_turn(regions)
        elif isinstance(frames, Frame):
            source, lists = frames._id, [regions]
        else:
            raise TypeError(f"publish takes a Batch or a Frame, not a {type(frames).__name__}")
        try:
            self._core.publish(source, lists)
        except TypeError:  # Converting in Python is slow, so only unusual types pay for it.
            self._core.publish(source, _plain_lists(lists))
        self._tidy()


def _read_in_turn(lists: Iterable[Any]) -> list[Any]:
    """A frame's iterator may be valid only until the next one is made."""
    return [list(each) if isinstance(each, Iterator) else each for each in lists]


def _plain_lists(lists: list[Iterable[Region]]) -> list[list[Region]]:
    for each in lists:
        if isinstance(each, Region) or not isinstance(each, Iterable):
            raise TypeError(
                f"Each frame needs a list of regions, and not one {type(each).__name__}"
            )
    return [plain_regions(each) for each in lists]
