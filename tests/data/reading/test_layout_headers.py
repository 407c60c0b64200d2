import pytest

from semdyn import InputError
from semdyn.data.reading import Options, read_table


@pytest.mark.parametrize(
    ("text", "layout", "shape"),
    [
        ("item,feature,value\n1,1,1\n2,2,1\n3,1,1\n", "long", (3, 2)),
        ("Features,dog,cat\na,1,0\nb,1,1\nc,0,1\n", "transposed", (2, 3)),
    ],
)
def test_a_header_that_names_another_layout_is_not_read_as_wide(tmp_path, text, layout, shape):
    (path := tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=f"layout: {layout}"):
        read_table(path)
    assert read_table(path, Options(layout=layout)).values.shape == shape
    assert read_table(path, Options(item_column="1")).values.shape == (3, 2)
