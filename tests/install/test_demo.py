import re

import pytest

from support import launch as gst
from support import machine


@pytest.mark.skipif(not machine.has_plugin(), reason="the plugin is not built")
def test_the_demo_says_which_memory_it_used_and_how_it_went(spawn):
    output = spawn([machine.ROOT / "tools/demo"], gst.environment()).succeeds()
    assert ("on the GPU" if machine.has_gpu() else "in host memory") in output
    assert len(re.findall("^tools/dev run gst-launch-1.0 ", output, re.MULTILINE)) == 3
    assert re.search(r"^recorder: frames \d+, .* torn 0, .*latency", output, re.MULTILINE)
    assert gst.published(output)[1] == 0
