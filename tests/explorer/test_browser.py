"""The page in headless Chromium, driven by the pointer and the keys.

The tests of one page stand together, since loading a page costs more than most of them.
"""

import csv
import io
import os
import random
import shutil
import subprocess
from functools import cache
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from driving import call_here
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy import stats

import semdyn

pytestmark = pytest.mark.slow

NAMED = "my $results; 'named'"
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
WIDE = {"width": 1300, "height": 1000}


class Visitor:
    """Does to a page what a user does, and waits until it is drawn."""

    def __init__(self, tab):
        self.tab = tab
        self.frame = tab.main_frame

    def open(self, path, address=""):
        self.frame = self.tab.main_frame
        self.tab.goto(f"{path.as_uri()}#{address}")  # on the same page, this does not load it again
        self.wait()

    def wait(self):
        self.frame.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        self.frame.wait_for_selector("body[aria-busy=false]", state="attached")

    def choose(self, **menus):
        for menu, value in menus.items():
            self.frame.select_option(f"#{menu}", value)
            self.wait()

    def press(self, *keys):
        for key in keys:
            self.tab.keyboard.press(key)
            self.wait()

    def click_at(self, box, right=0.5, up=0.5):
        """Click into a box, at shares of its width and height."""
        x, y = box["x"] + right * box["width"], box["y"] + (1 - up) * box["height"]
        self.tab.mouse.move(x, y)
        self.frame.wait_for_selector("#tooltip")
        self.tab.wait_for_timeout(320)  # or this and the last would be a double click
        self.tab.mouse.click(x, y)
        self.last_click = x, y
        self.wait()

    def click_cell(self, column, row, side=5):
        box = self.frame.locator("#main .nsewdrag").first.bounding_box()
        self.click_at(box, (column + 0.5) / side, (row + 0.5) / side)

    def text(self, selector):
        return self.frame.text_content(selector)

    def menus(self):
        return [self.frame.input_value(f"#{name}") for name in ("show", "x", "y", "by", "panels")]

    def traces(self, figure):
        script = "chart => chart.data.map(({points, rows, ...trace}) => trace)"
        return self.frame.eval_on_selector(f"#{figure} .chart", script)

    def legend(self, figure="main"):
        return self.frame.locator(f"#{figure} .legendtext").all_text_contents()

    def download(self, kind, figure="main"):
        self.tab.wait_for_timeout(100)  # Chromium allows ten downloads a second
        with self.tab.expect_download() as started:
            self.frame.click(f"#{figure} [data-export={kind}]")
        return started.value.path().read_bytes()

    def table(self, figure="main"):
        return pd.read_csv(io.BytesIO(self.download("csv", figure)))

    def command(self, figure="main"):
        self.frame.click(f"#{figure} [data-export=command]")
        return self.frame.inner_text(f"#{figure} .command")


@pytest.fixture(scope="module")
def tab():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        give_up = pytest.fail if os.environ.get("SEMDYN_REQUIRE_BROWSER") else pytest.skip
        give_up("chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=OFFLINE, chromium_sandbox=os.geteuid() != 0
        )
        yield browser.new_page(viewport=WIDE)
        browser.close()


@pytest.fixture
def user(tab):
    """A visitor. The test fails if the page raises, logs an error, or asks for anything."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error.stack),
        "console": lambda line: line.type == "error" and faults.append(line.text),
        "request": lambda request: (
            request.is_navigation_request()
            or request.url.startswith(("blob:", "data:"))
            or faults.append(request.url)
        ),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size(WIDE)
    yield Visitor(tab)
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert faults == []


@pytest.fixture(scope="module")
def page_of(sweeps, tmp_path_factory):
    """Writes the page of some sweeps, far from their folders."""

    @cache
    def page_of(*names):
        path = tmp_path_factory.mktemp("mailed") / "page.html"
        call_here(sweeps, "explore", *names, "--to", path)
        return path

    return page_of


def assert_redrawn(user, sweeps, tmp_path, figure="main"):
    """Run the page's command as a shell reads it, and compare what it draws with the page."""
    shown, drawn = user.table(figure), []
    for line in user.command(figure).splitlines():
        words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {line}"], text=True)
        program, *arguments = words.splitlines()
        assert program == "semdyn"
        target = [] if "--to" in arguments else ["--to", tmp_path / "plot.png"]
        call_here(sweeps, *arguments, *target, "--data", tmp_path / "plot.csv")
        drawn.append(pd.read_csv(tmp_path / "plot.csv"))
    drawn = pd.concat(drawn)
    numbers = ["mean", "low", "high", "count", "partial"]
    for name in drawn.filter(regex="_name$"):
        drawn[name.removesuffix("_name")] = drawn[name]
    keys = [name for name in shown.columns[: shown.columns.get_loc("mean")] if name in drawn]
    assert keys
    shown, drawn = (
        table.reindex(columns=keys + numbers).sort_values([*keys, "mean"], ignore_index=True)
        for table in (shown, drawn)
    )
    assert shown["mean"].count()
    pd.testing.assert_frame_equal(shown, drawn, check_dtype=False, rtol=1e-11, atol=1e-300)


def test_a_half_done_map_has_the_numbers_of_pull_and_marks_its_gaps(user, page_of, sweeps):
    user.open(page_of("rough"))
    assert user.menus() == ["t_half", "eps0", "learning_rate", "", ""]
    counts = np.bincount(semdyn.open_summary(sweeps / "rough").status.values.ravel())
    assert user.text("#progress") == "125 runs: {} done, {} missing and {} diverged".format(*counts)

    user.frame.focus("#held input[name=mode]")
    user.press("ArrowRight")
    pull = ("pull", "rough", "--reduce", "--where", "mode=2", "--variables", "t_half")
    call_here(sweeps, *pull, "--to", page_of("rough").with_name("pulled.csv"))
    pulled = pd.read_csv(page_of("rough").with_name("pulled.csv"))
    both = user.table().merge(pulled, on=["eps0", "learning_rate"])
    assert len(both) == (pulled.runs_missing < 5).sum() < 25
    for part in ("mean", "low", "high", "count", "partial"):
        assert both[part].count()
        theirs = both[f"t_half_{part}".removesuffix("_mean")]
        np.testing.assert_allclose(both[part], theirs, rtol=1e-14)  # pandas's parser may round

    assert_redrawn(user, sweeps, page_of("rough").parent)
    assert {"diverged", "not yet run", "incomplete mean"} <= {*user.legend()}
    (crosses,) = [
        trace
        for trace in user.traces("main")
        if trace.get("marker", {}).get("symbol") == "x-thin" and not trace["showlegend"]
    ]
    incomplete = pulled.dropna(subset="t_half_partial")
    assert {*zip(crosses["x"], crosses["y"], strict=True)} == {
        *zip(incomplete.eps0, incomplete.learning_rate, strict=True)
    }


def test_a_click_on_a_cell_shows_its_curves(user, page_of, sweeps):
    user.open(page_of("rough"), "lower=loss")
    user.click_cell(3, 0)
    assert user.text("#point") == "ε₀ = 10⁻⁴, λ = 0.05"
    ring = user.frame.locator("#rings div").bounding_box()
    centre = ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2
    assert centre == pytest.approx(user.last_click, abs=2)
    runs = semdyn.open_trajectories(sweeps / "rough").sel(eps0=1e-4, learning_rate=0.05).compute()
    loss = runs.loss.values
    low, high = stats.t.interval(0.95, 4, loss.mean(0), stats.sem(loss))
    band, seeds, mean = [trace for trace in user.traces("lower-curves") if len(trace["x"]) > 1][:3]
    np.testing.assert_allclose(mean["x"], runs.time[0])
    np.testing.assert_allclose(mean["y"], loss.mean(0), rtol=1e-12)
    np.testing.assert_allclose(band["y"][:-1], [*high, *low[::-1].clip(0)], rtol=1e-9)
    np.testing.assert_allclose(np.reshape(seeds["y"], (5, -1))[:, :-1], loss, rtol=1e-6)

    user.click_cell(1, 4)
    assert "t_half (mode 1): diverged" in user.text("#reading")
    assert "All seeds diverged" in user.text("#lower-curves figcaption")
    assert user.legend("lower-curves") == ["diverged seed"]


def test_the_keys_reach_everything_and_the_address_keeps_it(user, page_of):
    user.open(page_of("rough"))
    user.frame.click("h1")
    user.press("Tab", "ArrowDown")  # the next variable
    user.press(*["Tab"] * 6, "ArrowRight", "ArrowDown")  # past four menus and a slider
    assert user.menus()[0] == "transition_ratio"
    assert user.text("#point") == "ε₀ = 10⁻⁴, λ = 0.25"
    before = user.text("main")
    user.tab.reload()
    user.wait()
    assert user.text("main") == before

    user.open(page_of("rough"), "show=nothing&x=constructor&y=%&at.eps0=__proto__&by=eps0")
    assert user.menus() == ["t_half", "eps0", "", "", ""]


def test_no_contour_runs_between_modes(user, page_of):
    user.open(page_of("rough"), "show=final_strength&x=eps0&y=mode&at.learning_rate=0.05")
    kinds = {trace.get("type") for trace in user.traces("main")}
    assert "heatmap" in kinds
    assert "contour" not in kinds


def test_a_narrow_window_needs_no_scrolling_sideways(user, page_of):
    user.open(page_of("rough"), "panels=mode")
    user.tab.set_viewport_size({"width": 340, "height": 900})
    user.wait()
    user.wait()  # the new width is seen a frame later
    assert user.frame.evaluate("document.documentElement.scrollWidth") <= 340
    user.click_cell(2, 0)
    assert user.text("#point") == "ε₀ = 10⁻⁶, λ = 0.05"


@pytest.mark.parametrize(
    "address",
    [
        "show=loss&x=time&y=eps0&at.learning_rate=0.05",
        "show=strength&y=&by=mode&at.snapshot=4&at.learning_rate=0.25",
    ],
)
def test_the_command_redraws_a_half_done_sweep(user, page_of, sweeps, tmp_path, address):
    user.open(page_of("rough"), address)
    assert_redrawn(user, sweeps, tmp_path)


def test_names_stay_text(user, page_of, sweeps, tmp_path):
    names = [row[0] for row in csv.reader((sweeps / "odd.csv").read_text().splitlines())][1:]
    user.open(page_of(NAMED), "show=item_error&x=time&by=item")
    assert user.legend()[:4] == names
    cells = user.table()["item"].unique().tolist()
    assert cells == [names[0], f"'{names[1]}", *names[2:]]
    picture = ElementTree.fromstring(user.download("svg"))
    assert set(names) <= set(picture.itertext())

    user.choose(by="")
    user.frame.focus("#held input[name=item]")
    for name in names:
        assert user.text("#held label:has([name=item]) span") == name
        assert name in user.text("#reading")
        if name == names[2]:
            assert_redrawn(user, sweeps, tmp_path)
        user.frame.focus("#held input[name=item]")
        user.press("ArrowRight")
    user.tab.reload()
    user.wait()
    assert user.text("#held label:has([name=item]) span") == names[-1]


def test_phases_share_one_clock(user, page_of):
    user.open(page_of(NAMED), "at.cut_lesion_units=0.25&lower=loss")
    times = user.table("lower-curves").groupby("phase")["time"]
    np.testing.assert_allclose(times.min()[["learn", "cut", "again"]], [0, 3, 3])
    np.testing.assert_allclose(times.max()[["learn", "cut", "again"]], [3, 3, 3 + 60 * 0.02])
    user.choose(clock="epoch")
    epochs = user.table("lower-curves")["epoch"].tolist()
    assert epochs == [*range(0, 61, 10), 60, *range(60, 121, 10)]


@pytest.mark.parametrize(
    "address",
    [
        "show=halfway&x=again_learning_rate&by=&at.phase=again",
        "show=item_error&x=time&by=item&allphases=no&at.phase=again",
        "show=loss&x=epoch&by=cut_lesion_units",
    ],
)
def test_the_command_redraws_phases(user, page_of, sweeps, tmp_path, address):
    user.open(page_of(NAMED), address)
    assert_redrawn(user, sweeps, tmp_path)


def test_any_choices_in_the_menus_combine(user, page_of):
    rng = random.Random(0)
    for names in ([NAMED], ["flow", "other"]):
        user.open(page_of(*names))
        for menu in rng.sample(["show", "x", "x", "y", "by", "panels"], 6):
            options = user.frame.eval_on_selector(f"#{menu}", "m => [...m].map(o => o.value)")
            value = rng.choice(options)
            user.choose(**{menu: value})
            assert user.frame.input_value(f"#{menu}") == value
            assert user.frame.locator("#main .nsewdrag").count()


@pytest.mark.parametrize(
    "address",
    [
        "x=eps0",
        "x=mode&at.eps0=0.0001",  # which the other lacks
        "sweep=flow&x=init&by=eps0&panels=mode",
    ],
)
def test_the_command_redraws_a_comparison(user, page_of, sweeps, tmp_path, address):
    user.open(page_of("flow", "other"), address)
    assert_redrawn(user, sweeps, tmp_path)


def test_a_click_on_a_point_shows_both_sweeps_and_their_theory(user, page_of, sweeps, tmp_path):
    user.open(page_of("flow", "other"), "lower=loss")
    assert user.legend() == ["flow, Gaussian start", "other", "theory"]
    user.click_at(user.frame.locator("#main .point").first.bounding_box())
    assert user.text("#point") == "Gaussian start, ε₀ = 10⁻¹⁰⁰"
    assert user.legend("lower-curves")[1:] == ["other, ε₀ = 10⁻⁶", "theory"]

    user.choose(sweep="flow")
    user.frame.focus("#held input[name=init]")
    user.press("Home")
    dashed = [t for t in user.traces("upper-curves") if "px" in t.get("line", {}).get("dash", "")]
    time, strength = np.array(dashed[0]["x"]), dashed[0]["y"]
    s = 7**0.5  # of the four items' first mode
    np.testing.assert_allclose(strength, s / (1 + (s / 1e-100 - 1) * np.exp(-2 * s * time)), 1e-9)
    assert_redrawn(user, sweeps, tmp_path, "upper-curves")

    picture = Image.open(io.BytesIO(user.download("png")))
    assert picture.width == 3 * user.frame.eval_on_selector("#main .chart", "c => c.clientWidth")
    assert (0x00, 0x72, 0xB2) in {colour for _, colour in picture.convert("RGB").getcolors(10**6)}


@pytest.mark.parametrize(
    "address",
    [
        "x=imbalance&by=mode",
        "x=mode&by=eps0",  # more values than colours
    ],
)
def test_the_command_redraws_samples(user, page_of, sweeps, tmp_path, address):
    user.open(page_of("sampled"), address)
    assert_redrawn(user, sweeps, tmp_path)


def test_two_sampled_keys_make_a_scatter_plot(user, page_of, sweeps):
    user.open(page_of("sampled"), "x=eps0&y=imbalance")
    summary = semdyn.open_summary(sweeps / "sampled").sel(mode=1).sortby("eps0")
    expected = [summary.eps0, summary.imbalance, summary.t_half.mean("seed")]
    np.testing.assert_allclose(user.table()[["eps0", "imbalance", "mean"]].T, expected, rtol=1e-11)
    user.click_at(user.frame.locator("#main .point").first.bounding_box())
    assert user.text("#point").startswith(f"sample = {summary['sample'].values[0]},")


def test_a_notebook_shows_a_refined_map_without_gaps(user, sweeps, tmp_path):
    runs = semdyn.simulate(
        sweeps / "flow.yaml",
        network={"init": "balanced", "eps0": [1e-9, 1e-6, 1e-3], "imbalance": [0, 1e-5, 0.1]},
        refine={
            "measure": "t_half",
            "axis": "eps0",
            "level": 2.5,
            "precision": 0.1,
            "max_runs": 99,
        },
    )
    has_runs = (runs.status == 0).any("seed")
    assert not has_runs.all()
    (tmp_path / "notebook.html").write_bytes(semdyn.explore(runs)._repr_html_().encode("utf-8-sig"))
    user.tab.goto((tmp_path / "notebook.html").as_uri())
    user.frame = user.tab.query_selector("iframe").content_frame()
    user.wait()
    assert user.menus()[:3] == ["t_half", "eps0", "imbalance"]
    rows = [trace for trace in user.traces("main") if trace.get("coloraxis")]
    assert [len(row["z"][0]) for row in rows] == has_runs.sum("eps0").values.tolist()
    assert all(None not in row["z"][0] for row in rows)
    assert "mean = 2.5" in user.legend()
    assert len(user.table()) == has_runs.sum()
    user.click_cell(0, 4)
    assert user.text("#point") == "ε₀ = 10⁻⁹, imbalance = 0.1"


def test_a_thinned_page_says_so_and_names_the_curves_that_it_shows(user, sweeps, tmp_path):
    runs = semdyn.open_trajectories(sweeps / "rough")[["status", "time", "loss"]].compute()
    runs["final_loss"] = runs.loss.isel(snapshot=-1, drop=True)
    page = semdyn.explore(runs)
    while "of eps0" not in " ".join(page.omissions):
        page = semdyn.explore(runs, max_mb=(len(page.html.encode()) - 1) / 1e6)
    page.save(tmp_path / "page.html")
    user.open(tmp_path / "page.html")
    assert "Time series are kept at 3 of the 5 values of eps0." in user.text("#omissions")
    user.click_cell(1, 0)
    assert user.text("#point") == "ε₀ = 10⁻⁸, λ = 0.05"
    kept = {"At ε₀ = 10⁻¹⁰. ": 1e-10, "At ε₀ = 10⁻⁶. ": 1e-6}[user.text("#upper-curves strong")]
    loss = runs.loss.sel(eps0=kept, learning_rate=0.05)
    np.testing.assert_allclose(user.table("upper-curves")["mean"], loss.mean("seed"), rtol=1e-5)


def test_a_summary_alone_is_shown_without_curves(user, sweeps, tmp_path):
    call_here(tmp_path, "pull", sweeps / "flow", "--to", "copied/summary.nc")
    assert "no learning curves" in call_here(tmp_path, "explore", "copied").stdout
    user.open(tmp_path / "copied.html")
    assert "no learning curves" in user.text("#omissions")
    assert user.frame.is_hidden("#curves")
    assert_redrawn(user, tmp_path, tmp_path)
