import re

import pytest

from native_bench.browser import find_chromium


@pytest.mark.skipif(find_chromium() is None, reason="neither Chromium nor Chrome is on PATH")
def test_the_page_s_three_actions_are_timed(native_bench):
    done = native_bench("page", "--scale", 0.002, "--runs", 2)
    assert done.returncode == 0, done.stderr
    assert len(re.findall(r"^\| (?:Last|Opening) .* \| +[1-9]\d* \| +[1-9]\d* \|$", done.stdout, re.MULTILINE)) == 3
