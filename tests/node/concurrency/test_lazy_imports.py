import subprocess
import sys


def test_no_thread_is_the_first_to_load_a_part_of_numpy():
    program = """
import sys, numpy as np, rankband_node.concurrency.threads
before = set(sys.modules)
keys = np.array([b"%d.x" % n for n in range(99)])
np.strings.partition(keys, b"."), np.isin(keys, keys), np.unique(keys)
print(sorted(set(sys.modules) - before))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
