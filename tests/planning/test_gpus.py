"""Which GPUs are used, and what is said of the others."""

import os
import re
import subprocess
import sys

import fake_cards
import pytest
from driving import write
from fake_cards import A100, KEPLER, V100

from semdyn import InputError
from semdyn.engine.cuda import driver
from semdyn.engine.cuda.driver import Gpu
from semdyn.job.device import free_gpu, hold_device
from semdyn.planning import gpus
from semdyn.planning.options import local_options

UNUSABLE = [
    ([V100], {}, r"Tesla V100 \(compute capability 7.0\) is not supported .* sm_70"),
    ([A100], {"driver_version": 12020}, "driver supports only CUDA 12.2, too old for torch"),
    ([A100], {"built_for": None}, "built without CUDA, so it cannot use the NVIDIA A100"),
]
OUTDATED = [
    ([KEPLER], {"oldest": (3, 7)}, "Tesla K80 .* too old for semdyn's kernel"),
    ([A100], {"driver_version": 11080, "built_for": "11.8"}, "CUDA 11.8, too old for semdyn's"),
]


@pytest.mark.parametrize(("kinds", "setup", "words"), UNUSABLE + OUTDATED)
def test_auto_never_picks_a_gpu_with_a_fault(kinds, setup, words, monkeypatch):
    fake_cards.install(monkeypatch, *kinds, **setup)
    options = local_options()
    assert (options.device, options.gpus) == ("cpu", 0)
    assert re.search(words, *options.passed_over)
    with hold_device("cuda", "auto") as claim:  # as when SLURM has given the job such a GPU
        assert claim.device == "cpu"
        assert re.search(words, claim.fallback)


@pytest.mark.parametrize(("kinds", "setup", "words"), UNUSABLE)
def test_cuda_on_a_gpu_that_torch_cannot_use_is_refused(kinds, setup, words, monkeypatch):
    fake_cards.install(monkeypatch, *kinds, **setup)
    with pytest.raises(InputError, match=words):
        local_options(device="cuda")
    with pytest.raises(RuntimeError, match=words), hold_device("cuda", "cuda"):
        pass


@pytest.mark.parametrize(("kinds", "setup", "words"), OUTDATED)
def test_cuda_still_gets_a_gpu_on_which_only_torch_works(kinds, setup, words, monkeypatch):
    fake_cards.install(monkeypatch, *kinds, **setup)
    assert local_options(device="cuda").gpus == 1


def test_a_job_takes_the_sound_gpu_among_others(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    fake_cards.install(monkeypatch, V100, A100)
    options = local_options()
    assert (options.device, options.gpus, options.gpu_memory_gb) == ("auto", 1, 40)
    with hold_device("cuda", "auto") as claim:
        assert claim == ("cuda:1", "NVIDIA A100", None)


def test_local_jobs_get_a_gpu_each(tmp_path):
    three = [Gpu(index, *A100, uuid=name) for index, name in enumerate("abc")]
    with free_gpu(three, tmp_path) as first, free_gpu(three, tmp_path) as second:
        with free_gpu(three, tmp_path) as third:
            assert {first, second, third} == set(three)
        with free_gpu(three, tmp_path) as again:
            assert again == third


def test_a_lock_goes_by_the_gpu_and_not_by_its_index_in_one_job(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")  # in every job, under cgroups
    ours, others, overlapping = (
        [Gpu(index, *A100, uuid=name) for index, name in enumerate(names)]
        for names in ("ab", "cd", "ca")
    )
    with free_gpu(ours, tmp_path) as first, free_gpu(others, tmp_path) as second:
        assert (first.uuid, second.uuid) == ("a", "c")
    with free_gpu(others, tmp_path), free_gpu(overlapping, tmp_path) as second:
        assert second.uuid == "a"


def test_a_gpu_that_is_counted_and_does_not_start_leaves_the_job_its_cpu(monkeypatch):
    def fail(*_):
        raise driver.DriverError("cuInit gave CUDA_ERROR_UNKNOWN.")

    def fail_in_torch(_):
        raise RuntimeError("CUDA unknown error")

    monkeypatch.setattr(driver, "gpus", fail)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.get_device_properties", fail_in_torch)
    with hold_device("cuda", "auto") as claim:
        assert claim.device == "cpu"
        assert "CUDA does not start: RuntimeError: CUDA unknown error" in claim.fallback
    with pytest.raises(RuntimeError, match="CUDA unknown error"), hold_device("cuda", "cuda"):
        pass


@pytest.mark.parametrize(
    ("script", "words"),
    [("echo 'ImportError: libcudart' >&2; exit 1", "libcudart"), ("exec sleep 9", "hung")],
)
def test_a_survey_that_fails_costs_only_the_gpus(script, words, monkeypatch, tmp_path):
    python = write(tmp_path, f"#!/bin/sh\n{script}\n", "nvidia-smi")
    python.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr("sys.executable", str(python))
    monkeypatch.setattr(gpus, "SURVEY_SECONDS", 5 if "echo" in script else 0.1)
    monkeypatch.setattr("semdyn.planning.options.survey", gpus.survey.__wrapped__)
    options = local_options()
    assert options.device == "cpu"
    assert words in options.passed_over[0]


def test_torch_needs_no_compiler_for_sgd():
    # Or its CUDA build sends outer products to Triton. torch reads the switch as it loads.
    script = (
        "import os, sys, semdyn.job.device\n"
        "assert 'torch' not in sys.modules\n"
        "assert os.environ['TORCH_DISABLE_NATIVE_JIT'] == '1'"
    )
    environment = {k: v for k, v in os.environ.items() if k != "TORCH_DISABLE_NATIVE_JIT"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
