import pytest
from driving import fill, fill_in_rounds, write

# Too short for the small starts, too fast a rate at the end, and stopped before its last jobs.
ROUGH = """
data: {model: four_items}
network: {hidden: 4, eps0: [1e-10, 1e-8, 1e-6, 1e-4, 1e-2]}
train:
  algorithm: gd
  learning_rate: [0.05, 0.25, 0.45, 0.65, 0.85]
  t_max: 12
  allow_unstable: true
record: {modes: 2, snapshots: 12}
seeds: 5
"""
FLOW = """
data: {model: four_items}
network: {hidden: 4, init: [decoupled, gaussian], eps0: [1e-100, 1e-6, 1e-4]}
record: {modes: 2, snapshots: 12}
seeds: 3
"""
SAMPLED = """
data: {model: four_items}
network: {hidden: 4, eps0: {loguniform: [1e-8, 1e-3]}, imbalance: {uniform: [0, 0.01]}}
record: {modes: 2, snapshots: 12}
sample: 22
seeds: 2
"""
# Each of these items' names means something to HTML, plotly, a shell, an address or a spreadsheet.
NAMED = """
data: {model: table, path: odd.csv}
network: {hidden: 4, init_std: 0.01}
train: {algorithm: gd, learning_rate: 0.05, epochs: 60}
record: {modes: 2, snapshots: 7, extra: [errors, "own.py:halfway"]}
phases:
  learn: {}
  cut: {lesion_units: [0, 0.25, 0.5], epochs: 0}
  again: {learning_rate: [0.05, 0.02, 0.04]}
zip: [[cut_lesion_units, again_learning_rate]]
seeds: 3
"""
ODD_TABLE = """\
item,f,g,h,i
<b>x</b></script>&amp;,1,1,0,0
"=1+1,""q\"\"",1,0,1,0
it's $(echo a) `b`,1,0,0,1
%{x} $a$ #&y=2,0,1,1,1
"""


@pytest.fixture(scope="session")
def sweeps(tmp_path_factory):
    """A folder with some small sweeps' folders in it."""
    folder = tmp_path_factory.mktemp("explored")
    (folder / "odd.csv").write_text(ODD_TABLE)
    (folder / "own.py").write_text("def halfway(loss):\n    return loss[3]\n")
    fill(write(folder, ROUGH, "rough.yaml"), folder / "rough", runs_per_job=8, jobs=14)
    fill(write(folder, FLOW, "flow.yaml"), folder / "flow")
    fill(
        folder / "flow.yaml", folder / "other", ["name=other", "eps0=[1e-6,1e-3]", "init=gaussian"]
    )
    fill(write(folder, SAMPLED, "sampled.yaml"), folder / "sampled")
    fill_in_rounds(write(folder, NAMED, "named.yaml"), folder / "my $results; 'named'")
    return folder
