"""Runs the tutorial as a reader would. A `text` block holds output of the block before it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "start" / "tutorial.md"
BETWEEN = "=== next block ==="


@pytest.mark.pipeline
def test_the_tutorial_runs_and_prints_what_it_shows(tmp_path):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    assert {language for language, _ in blocks} == {"bash", "python", "text"}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "COLUMNS": "100", "MPLBACKEND": "agg"}

    outputs = {}
    for language, program, mark in (
        ("bash", ["bash", "-euc"], f"echo '{BETWEEN}'\n"),
        ("python", [sys.executable, "-c"], f"print('{BETWEEN}')\n"),
    ):
        own = {at: code for at, (kind, code) in enumerate(blocks) if kind == language}
        script = mark.join(own.values())
        done = subprocess.run(
            [*program, script], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        outputs |= dict(zip(own, done.stdout.split(BETWEEN), strict=True))

    for at, (language, shown) in enumerate(blocks):
        for line in shown.splitlines() if language == "text" else ():
            assert " ".join(line.split()) in " ".join(outputs[at - 1].split())
    for figure in ("paths.pdf", "strengths.pdf", "my-report/figures/typicality.pdf"):
        assert (tmp_path / figure).read_bytes().startswith(b"%PDF")
    assert "t_half_theory" in (tmp_path / "times.csv").read_text()
