"""Compiling happens once, with a message, wherever the kernels can be kept."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

PROGRAM = "from foilscope.core.compiled import clip, exp; print(round(exp(clip(1.0, 0.0, 2.0)), 3))"


def run_with_cache_in(folder):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    return subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)


def test_two_processes_can_compile_at_once_and_the_next_one_need_not(tmp_path):
    with ThreadPoolExecutor() as pool:
        first = list(pool.map(run_with_cache_in, [tmp_path] * 2))
    later = run_with_cache_in(tmp_path)
    assert [done.stdout for done in (*first, later)] == ["2.718\n"] * 3
    assert max(done.stderr.count("happens once") for done in first) == 1
    assert later.stderr == ""
