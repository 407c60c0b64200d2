from types import SimpleNamespace

import pytest
from driving import write

from semdyn import InputError
from semdyn.bundled import PROFILES
from semdyn.cluster.profile import POLL, cluster_options, round_profile


def options(tmp_path, text):
    return cluster_options(write(tmp_path, text, "config.yaml").parent, device="auto")


def rules(tmp_path, text):
    return options(tmp_path, text).profile["set-resources"]


@pytest.mark.parametrize(
    ("text", "device", "request_"),
    [
        ("jobs: 5", "auto", {"gpu": 1}),
        ("default-resources: {slurm_partition: big}", "cuda", {"gpu": 1}),
        ("set-resources: {train: {gpu: 1}}", "cuda", {"gpu": 1}),
        ("set-resources: {train: {gpu: 2}, train_cpu: }", "auto", {"gpu": 2}),
        ("set-resources: ['train:gres=gpu:a100:1']", "cuda", {"gres": "gpu:a100:1"}),
        ("default-resources: {gpu_model: a100}", "cuda", {"gpu_model": "a100", "gpu": 1}),
        ("default-resources: {gpu_model: a100, gpu: 0}", "cpu", {"gpu": 0}),
        ("default-resources: [gpu=0]", "cpu", {"gpu": 0}),
        ("default-resources: {gpu: false}", "cpu", {"gpu": 0}),
        ("default-resources: {gres: 'tmp:10G'}", "auto", {"gpu": 1, "gres": "tmp:10G"}),
    ],
)
def test_the_site_decides_how_a_gpu_is_asked_for(tmp_path, text, device, request_):
    found = options(tmp_path, text)
    job = found.profile["set-resources"]["train"]
    assert found.device == device
    assert ("train_cpu" in found.profile["set-resources"]) == (device == "auto")
    assert {key: job[key] for key in ("gpu", "gres", "gpu_model") if key in job} == request_


def test_cpu_jobs_share_the_defaults_but_for_the_gpu(tmp_path):
    found = rules(
        tmp_path,
        "default-resources: {slurm_account: lab, slurm_partition: gpu, gres: 'gpu:1,tmp:1G'}\n"
        "set-resources: {train_cpu: {slurm_partition: cpu}}",
    )
    assert found["train_cpu"] == {
        "slurm_account": "lab",
        "slurm_partition": "cpu",
        "gres": "tmp:1G",
        "gpu": 0,
        "slurm_extra": "'--signal=TERM@20'",
    }
    assert found["train"]["slurm_extra"] == "'--gpus-per-node=1 --signal=TERM@20'"


@pytest.mark.parametrize(
    ("given", "name", "value"),
    [
        *(
            (f"runtime: {text}", "runtime", 90)
            for text in ("90", "'01:30:00'", "1:30:00", "89:01", "0-1:30", "0-1:29:59", "1h30m")
        ),
        ("runtime: 2-12", "runtime", 3600),
        ("runtime: 1.5 hours", "runtime", 90),
        ("runtime: attempt * 60", "runtime", "attempt * 60"),
        ("runtime: 24*60", "runtime", "24*60"),
        ("mem: 16G", "mem_mb", 16384),
        ("mem_mb: 2GB", "mem_mb", 2048),
        ("mem_mb: 0", "mem_mb", 0),
        ("runtime: 0", "runtime", 0),
    ],
)
def test_times_and_sizes_mean_what_they_mean_to_slurm(tmp_path, given, name, value):
    assert rules(tmp_path, f"default-resources:\n  {given}")["train"][name] == value


def test_the_queue_is_asked_once_a_minute_when_jobs_are_long(tmp_path):
    short, long = ([SimpleNamespace(seconds=seconds)] for seconds in (20, 1800))
    assert round_profile(options(tmp_path, "jobs: 5"), short)[POLL] == 30
    assert round_profile(options(tmp_path, "jobs: 5"), long)[POLL] == 60
    assert round_profile(options(tmp_path, f"{POLL}: 3"), long)[POLL] == 3


def test_a_sites_own_sbatch_options_keep_the_signal(tmp_path):
    found = options(tmp_path, "default-resources: {slurm_extra: \"'--exclusive'\"}")
    assert (
        found.profile["set-resources"]["train"]["slurm_extra"] == "'--exclusive --signal=TERM@20'"
    )


def test_the_shipped_site_profile_reads_as_it_is_and_with_its_options_on(tmp_path):
    assert cluster_options(PROFILES / "site", device="auto").device == "auto"
    text = (PROFILES / "site/config.yaml").read_text()
    for key in ("slurm_partition", "slurm_account", "qos", "runtime", "slurm_extra", "set-threads"):
        text = text.replace(f"# {key}:", f"{key}:")
    assert options(tmp_path, text).profile["set-resources"]["train"]["qos"] == "normal"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("default-resources: {gpu: 1, gres: 'gpu:1'}", "Keep one"),
        ("default-resources: {clusters: other}", "SLURM_CLUSTERS"),
        ("executor: cluster-generic", "SLURM only"),
        ("jobs: 0", "above 0"),
        ("slurm-array-jobs: all", "job arrays"),
        ("groups: {train: a}", "add up their GPUs"),
        ("set-resources: {trian: {gpu: 1}}", "only the rule train"),
        ("default-resources: [gpu]", "name=value"),
        ("set-threads: {trian: 2}", "only the rule train"),
        ("default-resources: {slurm_partiton: gpu}", "Did you mean slurm_partition"),
        ("set-resources: {train: {time: 60}}", "Write runtime"),
        ("set-resources: {train: {runtime: soon}}", "runtime: cannot use 'soon'"),
        ("set-resources: {train: {runtime: -5}}", "runtime: cannot use -5"),
        ("set-resources: {train: {mem_mb: lots}}", "mem_mb: cannot use"),
        ("set-resources: {train: {gpu: a100}}", "gpu_model"),
        ("set-resources: {train_cpu: {gres: 'gpu:1'}}", "without a GPU"),
    ],
)
def test_what_would_go_wrong_later_is_refused_now(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        options(tmp_path, text)
