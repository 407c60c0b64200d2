"""No kernel serves before it has matched the CPU, and a bad one costs a job nothing."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from driving import write
from numpy.testing import assert_allclose
from plain import FOUR_ITEMS, problem_of
from plain_modules import GD, begun, phase_of, task_with

from semdyn.engine import paths
from semdyn.engine.cuda import check, driver
from semdyn.engine.cuda.trainer import KernelTrainer
from semdyn.engine.training.batching import batch_of
from semdyn.engine.training.train import begin, outcome_of, train

pytestmark = pytest.mark.slow
KEYS = {"algorithm": "gd", "learning_rate": 0.1, "t_max": 30.0}
ON_A_SIMULATED_CARD = f"""
import sys
sys.path.append({str(Path(__file__).parents[2])!r})
import simulated_gpu
from semdyn.engine.cuda import check
card = simulated_gpu.installed()
card.reset(plugged=True)
%s
check.main()
"""


@pytest.fixture
def child(monkeypatch):
    """Sets the program that takes the GPU's side of the check. torch then trains on the CPU."""
    from semdyn.engine.eager.descent import TorchDescent

    name = "semdyn.engine.eager.descent.TorchDescent"
    monkeypatch.setattr(name, lambda batch, device: TorchDescent(batch, "cpu"))
    return lambda program: monkeypatch.setattr(check, "CHILD", (sys.executable, "-c", program))


def assert_trains_by(path, problems):
    trainer = begin(problems, "cuda")
    assert trainer.path == path
    while not trainer.finished:
        trainer.advance()
    assert_allclose(outcome_of(problems, trainer).crossing, train(problems).crossing, rtol=1e-9)


def test_a_kernel_that_matches_serves_and_is_checked_once(simulated, child):
    # Neither a login script's words nor a signal that is meant for the job disturbs the check.
    child(ON_A_SIMULATED_CARD % "import os; print('a banner'); os.kill(os.getpid(), 15)")
    assert_trains_by("kernel", [problem_of(FOUR_ITEMS, **KEYS)])
    child("raise SystemExit('not again')")
    assert_trains_by("kernel", [problem_of(FOUR_ITEMS, seed=1, **KEYS)])
    assert paths.kernel_refusals() == []


def test_a_modules_kernel_is_checked_by_a_child_without_torch(simulated, child):
    child(ON_A_SIMULATED_CARD % "sys.modules['torch'] = None")
    assert_trains_by("kernel", begun(phase_of(task_with("inputs"), GD, width=2), 0))
    assert paths.kernel_refusals() == []


@pytest.mark.cuda
@pytest.mark.parametrize("hidden", [4, 64])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("algorithm", ["gd", "sgd", "flow"])
def test_a_real_gpu_passes_the_check(algorithm, dtype, hidden):
    keys = KEYS | {"algorithm": algorithm, "dtype": dtype, "hidden": hidden, "rtol": 1e-6}
    assert check.objection(batch_of([problem_of(FOUR_ITEMS, **keys)], False), "cuda") is None


SLIGHTLY_WRONG = (
    "card.mutation = lambda code: code.replace('0x3FE0000000000000', '0x3FE0000100000000')"
)


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (ON_A_SIMULATED_CARD % SLIGHTLY_WRONG, "differs from the CPU's by"),
        (ON_A_SIMULATED_CARD % "card.fault = 'any'", "gave CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("import os; os.kill(os.getpid(), 11)", "killed by SIGSEGV"),
        ("print('a banner')", "gave no answer"),
        ("import time; time.sleep(60)", "had not ended after"),
    ],
    ids=["wrong", "fault", "crash", "silent", "hang"],
)
def test_torch_trains_in_place_of_a_bad_kernel(program, reason, simulated, child, monkeypatch):
    child(program)
    monkeypatch.setattr(check, "SECONDS", 0.3 if "sleep" in program else check.SECONDS)
    assert_trains_by("torch", [problem_of(FOUR_ITEMS, **KEYS)])
    (said,) = paths.kernel_refusals()
    assert reason in said
    assert simulated.launches == 0


def test_a_loss_that_is_only_rounding_is_no_cause_for_distrust():
    problem = problem_of(np.tile(FOUR_ITEMS, (6, 4)) / 5, hidden=6, **KEYS | {"t_max": 90.0})
    trained = replace(batch_of([problem], False), state=train([problem]).final)
    wanted = check._on_cpu(trained)
    assert problem.layout.dense.gram and wanted["loss"].max() < 1e-9
    assert check._difference(trained, wanted | {"loss": wanted["loss"] + 4e-15}, wanted) is None
    assert check._difference(trained, wanted | {"loss": wanted["loss"] + 1e-6}, wanted)


def test_a_kernel_too_large_for_the_gpu_is_no_cause_for_distrust(simulated, child):
    simulated.shared_memory = 1024
    assert_trains_by("torch", [problem_of(FOUR_ITEMS, hidden=40, **KEYS)])
    assert paths.kernel_refusals() == []


def test_a_full_gpu_raises_a_memory_error(simulated):
    simulated.free_bytes = 64
    with pytest.raises(MemoryError, match="cuMemAlloc gave CUDA_ERROR_OUT_OF_MEMORY"):
        KernelTrainer(batch_of([problem_of(FOUR_ITEMS, **KEYS)], False), "cuda")


def test_the_driver_describes_its_gpus_or_says_why_not(simulated, child):
    uuid = "00010203-0405-0607-0809-0a0b0c0d0e0f"
    assert driver.gpus() == [driver.Gpu(0, "Simulated card", (9, 0), 2**33, 4, 227 * 1024, uuid)]
    assert driver.driver_version() == 13000
    simulated.plugged = False
    assert_trains_by("torch", [problem_of(FOUR_ITEMS, **KEYS)])
    assert paths.kernel_refusals() == ["cuInit gave CUDA_ERROR_NO_DEVICE."]


DOCTORS_JOB = """
import sys
from pathlib import Path
sys.path.append({tests!r})
import simulated_gpu
from driving import opened
from semdyn.engine.cuda import check, trainer
from semdyn.job import device, examination
from semdyn.planning.gpus import Verdict
from semdyn.store.job_records import Diagnosis, read_findings, write_findings
from semdyn.store.ledger import Ledger
from semdyn.controller import rules

card = simulated_gpu.installed()
card.reset(plugged=True)
card.exclusive, check.CHILD = "holder", (sys.executable, "-c", {child!r})
device.verdict = lambda card: Verdict(card, None, None)
examination.examine = lambda **_: [Diagnosis("GPU", str(bool(trainer._primary_context(0))))]
rules.supervise = lambda *_: None
round_, [job] = opened(Path("sweep.yaml"), "r", device="cuda")
write_findings(round_.store, [])
rules.train(round_, job.name, 1)
[shard] = Ledger.read(round_.store, round_.store.sweep()).used
print(read_findings(round_.store)[0].text, shard.origins[0].path)
"""


def test_the_examination_leaves_an_exclusive_gpu_to_its_job(simulated, tmp_path):
    write(tmp_path, "data: {model: four_items}\ntrain: {algorithm: gd, epochs: 20}")
    write(tmp_path, "", "holder")
    child = ON_A_SIMULATED_CARD % "card.exclusive = 'holder'"
    program = DOCTORS_JOB.format(tests=str(Path(__file__).parents[2]), child=child)
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.splitlines()[-1] == "True kernel"
