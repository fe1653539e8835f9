import argparse
import re

from histories import user, write_log

from native_bench import archive


def test_the_archive_is_measured_on_generated_logs_and_on_samples(tmp_path, capsys):
    write_log(tmp_path, "s1", user("hello"))
    (samples := tmp_path / "samples").mkdir()
    (tmp_path / ".claude").rename(samples / "claude-code")
    archive.add_arguments(parser := argparse.ArgumentParser())
    archive.run(parser.parse_args(["--scale", "0.002", "--rounds", "1", "--samples", str(samples)]))
    printed = capsys.readouterr().out
    assert re.search(r"\| claude-code +\| +1 \|", printed)
    assert re.search(r"\| Size, MB .* met \|", printed)
    assert "First index, s" in printed
