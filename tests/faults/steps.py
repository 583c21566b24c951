"""The steps of the protocol that the library marks with probe::step()."""

import re

from support import machine


def steps_in(*folders):
    return sorted(
        name
        for folder in folders
        for source in (machine.ROOT / folder).rglob("*.?pp")
        for name in re.findall(r'probe::step\("([^"]+)"\)', source.read_text())
    )


STEPS = steps_in("lib")
FRAME_STEPS = [name for name in STEPS if ".packet-" not in name]

#: Its own, and those that any kind of ring has.
PACKET_STEPS = steps_in("lib/packets", "lib/link")
