"""`semdyn doctor`, with fake GPUs and a fake cluster."""

import json
from contextlib import suppress

import fake_cards
import pytest
from driving import write
from fake_cards import A100, V100

from semdyn.cli import main
from semdyn.controller import rules
from semdyn.engine.paths import trainer_for
from semdyn.job import examination
from semdyn.planning.plan import make_plan
from semdyn.store.ledger import Ledger
from semdyn.store.rounds import Round


@pytest.fixture
def doctor(monkeypatch, capsys):
    """Calls it with some GPUs, whose kernel has an objection or none. Gives findings on GPUs."""

    def call(*kinds, objection=None, **setup):
        fake_cards.install(monkeypatch, *kinds, **setup)
        monkeypatch.setattr(examination, "GPU_RUNS", 128)
        monkeypatch.setattr(examination, "trainer_for", lambda batch, _: trainer_for(batch, "cpu"))
        monkeypatch.setattr("semdyn.engine.cuda.check.objection", lambda *_: objection)
        status = main(["doctor", "--json"])
        answer = json.loads(capsys.readouterr().out)
        assert status == (not answer["sound"])
        return [(f["text"], f["sound"]) for f in answer["findings"] if "GPU" in f["topic"]], status

    return call


def test_a_machine_without_a_gpu_has_nothing_to_fix(doctor):
    assert doctor() == ([("none; sweeps train on the CPU", True)], 0)


def test_a_sound_gpu_is_checked_and_timed(doctor):
    (card, kernel, speed), status = doctor(A100)
    assert status == 0
    assert card[0].startswith("NVIDIA A100, 40 GB")
    assert kernel[0] == "the fused kernel matches the CPU for gd, sgd and flow"
    assert "times as fast as a core" in speed[0]


def test_a_refused_kernel_is_named(doctor):
    (_, (text, sound), _), status = doctor(A100, objection="its check was killed by SIGSEGV.")
    assert (sound, status) == (False, 1)
    assert text.endswith("train with torch: its check was killed by SIGSEGV.")


def test_a_gpu_that_torch_lacks_and_an_old_driver_are_named(doctor):
    findings, status = doctor(V100, A100)
    assert ([sound for _, sound in findings], status) == ([False, True, True, True], 1)
    assert "Tesla V100" in findings[0][0]
    assert "Update the driver" in doctor(A100, driver_version=12020)[0][0][0]


def test_a_path_that_does_not_learn_is_a_fault(monkeypatch, capsys):
    monkeypatch.setitem(examination.PROBES["gd"]["train"], "epochs", 3)
    assert main(["doctor"]) == 1
    assert "FIX   CPU" in capsys.readouterr().out


def test_each_kind_of_job_examines_its_node(tmp_path, monkeypatch, capsys):
    asked = []

    def start(sweeps, options):
        """The cluster: it runs the one job here, and has no GPU."""
        [(store, sweep)] = sweeps
        store.freeze(sweep)
        [job] = make_plan(store, Ledger.read(store, sweep), options).manifests
        round_ = Round.new(store)
        round_.open([job], options.job_settings())
        asked.append(options.rule(job))
        with suppress(RuntimeError):
            rules.train(round_, job.name, 1)
        return Ledger.read(store, sweep).complete

    fake_cards.install(monkeypatch)
    monkeypatch.setattr("semdyn.cli.doctor.start", start)
    monkeypatch.setattr("semdyn.cli.doctor.with_cluster_limits", lambda options, _: options)
    monkeypatch.setattr(rules, "supervise", lambda *_: None)
    monkeypatch.chdir(write(tmp_path, "jobs: 5", "site/config.yaml").parents[1])
    assert main(["doctor", "--profile", "site"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert asked == ["train_cpu", "train"]
    assert lines[0].startswith("ok    CPU job  it started")
    assert "test runs a second" in lines[2]
    job, card = (line for line in lines if line.startswith("FIX"))
    assert "meant for CUDA" in job
    assert "the job sees none" in card
    assert len(list(tmp_path.glob("semdyn-doctor-*"))) == 1  # that of the failed job
