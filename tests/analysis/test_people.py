import numpy as np
import pandas as pd
import pytest
from scipy.linalg import fractional_matrix_power, sqrtm
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import bootstrap, pearsonr, rankdata, spearmanr

from semdyn import InputError
from semdyn.analysis import (
    analyze,
    compare_acquisition,
    compare_similarity,
    compare_typicality,
    fit_exponent,
    load_similarity,
)
from semdyn.analysis.item_bootstrap import rank_correlations, weights
from semdyn.analysis.matching import match
from semdyn.data import Table

NAMES = [f"item {letter * 3}" for letter in "abcdefghijklmnopqrstuvwx"]
TABLE = pd.DataFrame(np.random.default_rng(0).integers(0, 3, (24, 30)), index=NAMES)
UPPER = np.triu_indices(24, 1)


def noisy(matrix, size, seed):
    noise = np.random.default_rng(seed).standard_normal(len(UPPER[0]))
    return matrix + squareform(noise * size * matrix[UPPER].std())


def neural(seed=0):
    patterns = np.random.default_rng(seed).standard_normal((24, 40)) * 0.9 ** np.arange(40)
    return patterns @ patterns.T


def test_typicality_uses_the_rated_rows_in_any_order():
    rows = TABLE.iloc[:3:-1]
    v = np.abs(np.linalg.svd(rows)[0][:, 0])
    ratings = pd.Series(v + 0.02 * np.random.default_rng(1).standard_normal(20), rows.index)
    found = compare_typicality(analyze(TABLE), ratings)
    assert found.rho.value == pytest.approx(spearmanr(v, ratings)[0])
    assert found.baseline.rho.value == pytest.approx(spearmanr(rows.sum(axis=1), ratings)[0])
    assert found.match.unrated == tuple(NAMES[:4])

    def rho(x, y, axis):
        return pearsonr(rankdata(x, axis=axis), rankdata(y, axis=axis), axis=axis).statistic

    reference = bootstrap(
        (v, ratings), rho, paired=True, n_resamples=1500, method="percentile", rng=0
    ).confidence_interval
    assert (found.rho.low, found.rho.high) == pytest.approx(reference, abs=0.05)
    assert compare_typicality(analyze(TABLE), ratings).rho == found.rho
    assert compare_typicality(analyze(TABLE, seed=1), ratings).rho != found.rho


def test_the_lead_is_over_the_best_of_the_fields_baselines():
    rows = (TABLE.to_numpy() > 1) * 1.0
    # Rosch and Mervis: each of an item's features scores the number of members that have it.
    resemblance = [sum(rows[:, feature].sum() for feature in np.flatnonzero(row)) for row in rows]
    centroid = 1 - cdist(rows, [rows.mean(axis=0)], "cosine")[:, 0]
    ratings = dict(enumerate(centroid + 1e-3 * np.random.default_rng(0).normal(size=24), 1))
    found = compare_typicality(analyze(rows), ratings)
    _, family, cosine = found.baselines
    np.testing.assert_allclose([family.values, cosine.values], [resemblance, centroid])
    assert found.best_baseline is cosine
    assert found.predictions[0].lead.value == pytest.approx(found.rho.value - cosine.rho.value)
    assert found.predictions[0].advantage.value > 0 and "does worse" in found.verdict
    assert found.ceiling is None


def test_the_theory_wins_only_where_it_differs_from_the_raw_rows():
    values = TABLE.to_numpy(float)
    raw, hidden = (
        compare_similarity(
            analyze(TABLE), pd.DataFrame(1 - squareform(pdist(rows, "cosine")), NAMES, NAMES)
        )
        for rows in (values, sqrtm(sqrtm(values @ values.T)))
    )
    assert [one.same_as for one in raw.predictions] == ["raw cosine", None]
    assert "adds nothing" in raw.verdict and "tests nothing" in raw.notes[0]
    assert hidden.verdict == "The theory beats every baseline, with its hidden cosine."


@pytest.mark.slow
def test_the_noise_ceiling_is_what_the_true_values_reach(tmp_path):
    rng, names = np.random.default_rng(0), [str(at) for at in range(1, 301)]
    truth = rng.normal(size=300)
    raters = pd.DataFrame(truth[:, None] + 2 * rng.normal(size=(300, 8)), names, list("ABCDEFGH"))
    raters.iloc[::7, 0] = np.nan
    summary = {"mean": raters.mean(axis=1).round(2), "SD": raters.std(axis=1), "kind": "bird"}
    table, file = analyze(rng.random((300, 5))), tmp_path / "ratings.csv"
    raters.assign(**summary)[::-1].to_csv(file, index_label="item")
    ceiling = compare_typicality(table, file).ceiling
    assert ceiling.raters == 8
    assert ceiling.value == pytest.approx(spearmanr(truth, summary["mean"])[0], abs=0.03)
    # Columns whose mean is not the rating are no raters.
    raters.assign(mean=truth).to_csv(file, index_label="item")
    assert compare_typicality(table, file).ceiling is None


SAME = "Bär:bar sea-gull:seagull flies:fly wolf:wolves bat:bat_(animal) sparrow:sparow "
SAME += "ostrich:ostritch pengiun:penguin"
OTHER = "magpie:bagpipe pheasant:peasant crow:crown swallow:shallow parrot:carrot ?:! "
OTHER += "item1011:item101"


@pytest.mark.parametrize("pair", [*SAME.split(), *OTHER.split()])
def test_only_spellings_of_the_same_word_are_offered(pair):
    rated, known = pair.split(":")
    found = match([*"abcd", known], [*"abcd", rated], None)
    assert found.unmatched == {rated: known if pair in SAME else None}


def test_a_resample_of_pairs_is_that_of_repeated_items():
    first, second = np.random.default_rng(0).integers(0, 5, (2, 28)).astype(float)
    pairs = np.array(np.triu_indices(8, 1))
    found = rank_correlations(first, [second], pairs, seed=3)[1:20, 0]
    counts = list(weights(np.arange(8)[None], seed=3))[1:20]
    for rho, count in zip(found, counts, strict=True):
        drawn = np.repeat(np.arange(8), count.astype(int))
        i, j = (drawn[side] for side in pairs)
        both = [squareform(values)[i, j][i != j] for values in (first, second)]
        assert rho == pytest.approx(spearmanr(*both)[0])


def test_members_of_larger_categories_are_acquired_first():
    sizes = [1, 2, 3, 4]
    table = np.repeat(np.eye(4), sizes, axis=0)  # each category has one feature, and s = √size
    size = np.repeat(sizes, sizes)
    found = compare_acquisition(analyze(table), {at + 1: 9 - n for at, n in enumerate(size)})
    times = np.log(np.sqrt(size) / 1e-6 - 1) / (2 * np.sqrt(size))
    np.testing.assert_allclose(found.predictions[0].values, times)
    assert found.rho.value == pytest.approx(1)
    assert np.isnan(found.baseline.rho.value) and "does not vary" in found.notes[0]


def test_similarity_is_compared_with_cosines_and_shared_features():
    values = TABLE.to_numpy(float)
    rated = noisy(values @ values.T, 1, seed=0)
    frame = pd.DataFrame(rated, NAMES, NAMES).iloc[::-1].sample(frac=1, axis=1, random_state=0)
    found = compare_similarity(analyze(TABLE), frame)
    hidden, present = sqrtm(sqrtm(values @ values.T)), (values > 0) * 1
    expected = [-pdist(values, "cosine"), -pdist(hidden, "cosine"), (present @ present.T)[UPPER]]
    for predictor, prediction in zip((*found.predictions, found.baseline), expected, strict=True):
        assert predictor.rho.value == pytest.approx(spearmanr(prediction, rated[UPPER])[0])
    assert found.predictions[0].advantage.value == pytest.approx(
        found.rho.value - found.baseline.rho.value
    )


def test_gaps_and_unequal_orders_are_pointed_out():
    rated = pd.DataFrame(-squareform(pdist(TABLE)), NAMES, NAMES)
    rated.iloc[0, 1] = rated.iloc[1, 0] = np.nan
    rated.iloc[2, 3] += 1
    found = compare_similarity(analyze(TABLE), rated)
    assert len(found.observed) == 275
    assert "1 of the pairs" in found.notes[0] and "averaged" in found.notes[1]


def test_a_low_diagonal_could_mean_distances():
    cosines = pd.DataFrame(squareform(1 - pdist(TABLE, "cosine")), NAMES, NAMES)
    with pytest.raises(InputError, match=r"Distances.*self_similarity"):
        compare_similarity(analyze(TABLE), cosines)
    found = compare_similarity(analyze(TABLE), cosines, self_similarity=1)
    assert found.rho.value == pytest.approx(1)


@pytest.mark.parametrize("half", [np.triu, np.tril])
def test_the_zeros_beside_half_a_matrix_are_no_similarities(half):
    assert fit_exponent(neural() @ neural(), half(neural())).exponent.value == 2


def test_similarities_with_coupled_inputs_are_those_of_a_trained_network():
    rng = np.random.default_rng(0)
    inputs, targets = rng.random((8, 4)), rng.random((8, 5))
    first, second = 1e-5 * rng.standard_normal((4, 4)), 1e-5 * rng.standard_normal((4, 5))
    for _ in range(30_000):
        pull = 0.02 * inputs.T @ (targets - inputs @ first @ second)
        first, second = first + pull @ second.T, second + first.T @ pull
    found = compare_similarity(analyze(Table(targets, inputs=inputs)), targets @ targets.T)
    for predictor, rows in zip(found.predictions, (first @ second, first), strict=True):
        np.testing.assert_allclose(predictor.values, 1 - pdist(inputs @ rows, "cosine"), atol=0.01)


@pytest.mark.parametrize(
    ("table", "message"),
    [(np.kron(np.eye(2), [[1], [2]]), "tied"), ([[3, 1], [2, 0], [1, 1], [-2, 0]], "'1' and '4'")],
)
def test_items_without_one_shared_mode_have_no_typicality(table, message):
    with pytest.raises(InputError, match=message):
        compare_typicality(analyze(np.array(table)), {1: 4, 2: 3, 3: 2, 4: 1})


def test_near_names_are_offered_and_never_matched():
    ratings = {name: at for at, name in enumerate(NAMES[:6])}
    ratings |= {"ITEM GGG": 1, "item hh": 2, "zebra": 3, NAMES[9]: np.nan}
    found = compare_typicality(analyze(TABLE), ratings)
    assert found.match.names == tuple(NAMES[:6])
    assert found.match.unmatched == {"ITEM GGG": "item ggg", "item hh": "item hhh", "zebra": None}
    assert found.notes[0] == "Left out for a missing rating: item jjj."
    renamed = compare_typicality(analyze(TABLE), ratings, rename={"item hh": "item hhh"})
    assert renamed.match.names[-1] == "item hhh" and renamed.observed[-1] == 2


@pytest.mark.parametrize(
    ("compare", "judgements", "keys", "message"),
    [
        (compare_typicality, {"Item aaa": 1, "b": 2}, {}, "0 of 2 names.*near 'item aaa'"),
        (compare_typicality, dict.fromkeys(NAMES, 1), {}, "too few different values"),
        (compare_typicality, dict.fromkeys(NAMES, "x"), {}, "more than numbers"),
        (compare_typicality, dict.fromkeys(NAMES, 1), {"rename": {NAMES[0]: NAMES[1]}}, "twice"),
        (compare_acquisition, [1, 2], {}, "give ratings as"),
        (compare_similarity, neural(), {}, "does not name its 24 items"),
        (compare_similarity, TABLE, {}, "same names"),
    ],
)
def test_bad_judgements_are_refused(compare, judgements, keys, message):
    with pytest.raises(InputError, match=message):
        compare(analyze(TABLE), judgements, **keys)


@pytest.mark.parametrize("exponent", [0.5, 1, 1.7, 2, 3])
def test_a_known_exponent_is_found_on_any_rating_scale(exponent):
    fit = fit_exponent(4 + 0.01 * fractional_matrix_power(neural(), exponent), neural())
    assert tuple(fit.exponent) == (exponent, exponent, exponent)
    assert ("as the squared relation predicts" in fit.verdict) == (exponent == 2)


def test_the_power_is_of_the_whole_matrix_and_not_of_its_entries():
    brain = pd.DataFrame(neural(), NAMES, NAMES)
    assert fit_exponent((brain @ brain).iloc[:9:-1, 10:], brain).exponent.value == 2
    assert fit_exponent(brain**2, brain).r.value < 0.5


@pytest.mark.slow
def test_the_interval_covers_a_noisy_exponent_and_rejects_another():
    fits = [fit_exponent(noisy(neural(k) @ neural(k), 0.5, k), neural(k)) for k in range(20)]
    assert sum(fit.exponent.low <= 2 <= fit.exponent.high for fit in fits) >= 18
    assert all(fit.exponent.low > 1 and fit.rivals[1].lead_of_square.value > 0 for fit in fits)
    observed = noisy(neural() @ neural(), 0.5, 0)[UPPER]
    assert fits[0].rivals[1].r.value == pytest.approx(np.corrcoef(neural()[UPPER], observed)[0, 1])


def test_unrelated_matrices_support_no_exponent():
    assert fit_exponent(neural(1), neural(2)).verdict.startswith("No power")


def test_large_negative_eigenvalues_are_refused_unless_they_may_be_clipped():
    people, brain = neural(2) @ neural(2), noisy(neural(2), 0.5, 2)
    with pytest.raises(InputError, match="indefinite: clip"):
        fit_exponent(people, brain)
    clipped = fit_exponent(people, load_similarity(brain, indefinite="clip"))
    assert "Negative eigenvalues" in clipped.notes[0]
    assert fit_exponent(people, neural(2).round(1)).exponent.value == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.kron(np.eye(4), np.ones((6, 6))) + np.eye(24), "no exponent is best"),
        (squareform(pdist(TABLE)), "self_similarity"),
        (np.where(np.eye(24)[::-1], np.nan, neural()), "lacks the similarity of '1' and '24'"),
        (neural()[:9, :9], "cannot be paired"),
    ],
)
def test_a_neural_matrix_without_a_best_power_is_refused(matrix, message):
    with pytest.raises(InputError, match=message):
        fit_exponent(neural(), matrix)
