import pytest
from driving import write

from semdyn import InputError
from semdyn.bundled import PROFILES
from semdyn.cluster.profile import cluster_options


def options(tmp_path, text):
    return cluster_options(write(tmp_path, text, "config.yaml").parent, device="auto")


@pytest.mark.parametrize(
    ("text", "device", "request_"),
    [
        ("jobs: 5", "cuda", {"gpu": 1}),
        ("set-resources: ['train:gres=gpu:a100:1']", "cuda", {"gres": "gpu:a100:1"}),
        ("default-resources: {gpu_model: a100}", "cuda", {"gpu_model": "a100"}),
        ("default-resources: [gpu=0]", "cpu", {"gpu": 0}),
        ("default-resources: {gpu: false}", "cpu", {"gpu": 0}),
        ("default-resources: {gres: 'tmp:10G'}", "cuda", {"gpu": 1, "gres": "tmp:10G"}),
    ],
)
def test_the_site_decides_how_a_gpu_is_asked_for(tmp_path, text, device, request_):
    found = options(tmp_path, text)
    job = found.profile["set-resources"]["train"]
    assert found.device == device
    assert {key: job[key] for key in ("gpu", "gres", "gpu_model") if key in job} == request_


def test_a_sites_own_sbatch_options_keep_the_signal(tmp_path):
    found = options(tmp_path, "default-resources: {slurm_extra: \"'--exclusive'\"}")
    assert (
        found.profile["set-resources"]["train"]["slurm_extra"] == "'--exclusive --signal=TERM@20'"
    )


def test_the_shipped_site_profile_reads_as_it_is_and_with_its_options_on(tmp_path):
    assert cluster_options(PROFILES / "site", device="auto").device == "cuda"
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
    ],
)
def test_what_would_go_wrong_later_is_refused_now(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        options(tmp_path, text)
