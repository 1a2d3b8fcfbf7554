"""Compiling happens once, with a message, wherever the kernels can be kept."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

PROGRAM = "from foilscope.core.compiled import clip, exp; print(round(exp(clip(1.0, 0.0, 2.0)), 3))"


def run_with_cache_in(folder, program=PROGRAM):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    command = [sys.executable, "-B", "-c", program]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_two_processes_can_compile_at_once_and_the_next_one_need_not(tmp_path):
    with ThreadPoolExecutor() as pool:
        first = list(pool.map(run_with_cache_in, [tmp_path] * 2))
    later = run_with_cache_in(tmp_path)
    assert [done.stdout for done in (*first, later)] == ["2.718\n"] * 3
    assert max(done.stderr.count("happens once") for done in first) == 1
    assert later.stderr == ""


def test_a_kernel_is_compiled_again_when_a_step_in_another_file_changes(tmp_path):
    tools = "from foilscope.core.compiled import kernel, kernel_step\n"
    (tmp_path / "caller.py").write_text(f"{tools}from callee import step\n@kernel\ndef run(): return step()")
    program = f"import sys; sys.path.append({str(tmp_path)!r}); import caller; print(caller.run())"
    for value in (1, 2):
        (tmp_path / "callee.py").write_text(f"{tools}@kernel_step\ndef step(): return {value}")
        assert run_with_cache_in(tmp_path, program).stdout == f"{value}\n"
