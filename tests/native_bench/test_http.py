import re


def test_clients_of_both_eras_search_growing_logs_without_an_error(native_bench):
    done = native_bench("http", "--scale", 0.001, "--calls", 100, "--clients", 10)
    assert done.returncode == 0, done.stderr
    results = dict(re.findall(r"^\| ([A-Z][^|]*?) +\| +([\d.]+) \|", done.stdout, re.MULTILINE))
    assert results["Errors"] == "0"
    assert int(results["Searches with hits"]) > 50
    assert int(results["Messages appended meanwhile"]) > 0
