"""A user's edge list, as spreadsheets and scripts write it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from semdyn.data import MODELS
from semdyn.errors import InputError
from semdyn.keys import declared, given

INFINITE = {"n_features": "inf", "scale": "per_feature"}
PLAIN = "source,target,weight\n007,NA,0.5\nNA,Zoë,2\nZoë,1.0,1\n"


@pytest.fixture
def graph(tmp_path):
    def read(text, **keys):
        (tmp_path / "edges.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return MODELS["graph"](path="edges.csv", **keys).settle(tmp_path)

    return read


def test_weights_and_names(graph):
    table = graph(PLAIN, graph_sigma=0.5, **INFINITE).table(0)
    laplacian = [[0.5, -0.5, 0, 0], [-0.5, 2.5, -2, 0], [0, -2, 3, -1], [0, 0, -1, 1]]
    assert table.item_names == ("007", "NA", "Zoë", "1.0")
    assert_allclose(table.values @ table.values.T, np.linalg.inv(laplacian + 4 * np.eye(4)))


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("\ufeff" + PLAIN.replace("\n", "\r\n"), True),
        ("\n" + PLAIN.replace("\n", "\n\n,,\n"), True),
        (PLAIN.replace(",", "\t"), True),
        (PLAIN.replace(",", ";").replace("0.5", "0,5"), True),
        (PLAIN + "Zoë,NA,2.0\nNA,NA,3\n007,1.0,0\n", True),
        ('\ufeff"007", "NA", .5\nNA, Zoë, 2,\nZoë, 1.0', False),
        ("Our graph\n\n" + PLAIN, True),
        ("," + PLAIN.replace("\n", "\n,"), True),
        ("Id,Weight,Source,Target,Type\n0,.5,007,NA,x\n1,2,NA,Zoë,x\n2,1,Zoë,1.0,x\n", True),
        ("007 NA 5e-1\nNA Zoë 2\nZoë 1.0 1\n", False),
    ],
)
def test_other_spellings_give_the_same_graph(graph, text, header):
    plain, other = graph(PLAIN), graph(text, header=header)
    assert given(other) == given(plain) == {"n_features": 1000}
    np.testing.assert_equal(dict(other.attachment), dict(plain.attachment))


@pytest.mark.parametrize("center", ["none", "features"])
def test_a_ring_from_a_file_is_the_ring_model(graph, tmp_path, center):
    model = graph("".join(f"{n},{(n + 1) % 40}\n" for n in range(40)), header=False, center=center)
    ring = MODELS["ring"](n_items=40, center=center).settle(tmp_path)
    assert_allclose(model.spectrum(), ring.spectrum())
    assert len(set(model.spectrum())) == len(set(ring.spectrum()))
    assert_allclose(model.table(4).values, ring.table(4).values, atol=1e-12)


def test_a_graph_in_pieces_can_be_centred(graph):
    model = graph("a,b\nc,d\nd,e\nf,f\n", header=False, center="features", **INFINITE)
    values, analyzers = model.table(0).values, model.analyzers()
    # Three pieces, less the mean, at σ²; then Laplacian eigenvalues 1, 2 and 3.
    expected = 1 / (np.array([0, 0, 1, 2, 3]) + 0.25)
    assert_allclose(model.spectrum() ** 2, expected)
    assert_allclose(values @ values.T, (analyzers * expected) @ analyzers.T, atol=1e-13)


def test_a_settled_graph_needs_no_file(graph, tmp_path):
    model = graph(PLAIN)
    (tmp_path / "edges.csv").unlink()
    rebuilt = type(model)(**given(model), attachment=model.attachment).settle(tmp_path)
    values = rebuilt.table(7).values.ravel()
    assert_allclose(values @ np.sin(np.arange(len(values)) ** 2), 117.3553977711, rtol=1e-10)


@pytest.mark.parametrize(
    ("text", "header", "words"),
    [
        ("a,b\nb,c\n", True, "header: false"),
        ("a,b,1\nc,d,1\n", True, "header: false"),
        ("from,to\n", True, "List edges"),
        ("Source,Target\nb,c\n", False, "header: true"),
        ("u,v,cost\nb,c,1\n", False, "header: true"),
        ("a,b\nb,c\nc,\n", False, "line 3: an edge is two node names"),
        ("a,b,0,5\n", False, "line 1: an edge is two node names"),
        ("a,b,1\nb,c,-1\n", False, "line 2, column 3: '-1' is not a weight"),
        ("a,b,1\nb,c,nan\n", False, "not a weight"),
        ("a;b;1,250\n", False, "decimals or thousands"),
        ("a;b;1.250\n", False, "decimals or thousands"),
        ("a,b,1\nb,c,#DIV/0!\n", False, "line 2, column 3: .* not a number"),
        ("from,to,weight,\na,b,0,5\n", True, "line 2: an edge is two node names"),
        ("node,weight\na,2\n", True, "two columns of node names"),
        ('a,b\n"""",c\n', False, "line 2: an edge is two node names, written out"),
        ('a,"b\nb,c\nc,d"\n', False, "line 1: a quote opens .* line 3. .*quotes: text"),
        ("a,b,1\nb,a,2\n", False, "line 2: .* at line 1"),
        ("a,a\n", False, "no edge"),
        ("", False, "empty"),
        (PLAIN.encode("cp1252"), True, "UTF-8"),
        pytest.param("".join(f"a{n},b{n}\n" for n in range(4097)), False, "8,192", id="huge"),
    ],
)
def test_bad_lists_are_refused(graph, text, header, words):
    with pytest.raises(InputError, match=words) as error:
        graph(text, header=header)
    assert error.value.key in declared(MODELS["graph"])


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (PLAIN.encode("cp1252"), {"encoding": "cp1252"}),
        (PLAIN.replace(",", ":"), {"separator": ":"}),
        (PLAIN.replace(",", ";").replace("0.5", "0,500"), {"decimal": "comma"}),
        ("Edges,as,drawn\n" + PLAIN + "Drawn in May\n", {"skip_rows": 1, "skip_footer": 1}),
    ],
)
def test_an_edge_list_takes_the_readers_keys(graph, text, keys):
    plain, other = graph(PLAIN), graph(text, **keys)
    assert given(other) == given(plain)
    np.testing.assert_equal(dict(other.attachment), dict(plain.attachment))


def test_weights_share_one_decimal_mark(graph):
    assert graph("a;b;1.200\nb;c;0,5\n", header=False).attachment["weights"].tolist() == [1200, 0.5]


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        MODELS["graph"](path="absent.csv").settle(tmp_path)
