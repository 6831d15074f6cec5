import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from marl_security import InputError
from marl_security.envs.patrol.maps import read_map

GRID = [[0.1, 0.25, 1.0], [0.0, 0.5, 0.75]]
AS_SAVED = {
    "clean": "0.1,0.25,1\n0,0.5,0.75\n",
    "windows": "\ufeff0.1,0.25,1\r\n0,0.5,0.75\r\n",
    "decimal commas": "0,1;0,25;1\n0;0,5;0,75\n",
    "quoted decimal commas": '"0,1","0,25",1\n0,"0,5","0,75"\n',
    "tabs": "0.1\t0.25\t1\n0\t0.5\t0.75",
    "aligned": "  0.1  0.25  1\n  0    0.5   0.75\n",
    "spaced": "0.1, 0.25, 1\n0, 0.5, 0.75\n",
    "empty rows and columns": "\n,,,,\n,0.1,0.25,1,\n\n,0,0.5,0.75,\n,,,,\n",
    "title and note": "Density of kob in 2026\n\n0.1,0.25,1\n0,0.5,0.75\nSource: survey\n",
    "pandas": ",0,1,2\n0,0.1,0.25,1\n1,0,0.5,0.75\n",
    "numbered header": "0,1,2\n0.1,0.25,1\n0,0.5,0.75\n",
    "r": '"","V1","V2","V3"\n"1",0.1,0.25,1\n"2",0,0.5,0.75\n',
    "named rows": "row,A,B,C\nnorth,0.1,0.25,1\nsouth,0,0.5,0.75\n",
    "percent": "10%,25%,100%\n0%,50%,75%\n",
    "numpy header": "# made by savetxt, 2 rows\n1e-1 2.5e-1 1e0\n0e0 5e-1 7.5e-1\n",
}
FAULTY = {
    "": "holds no numbers",
    "a,b\nc,d\n": "holds no numbers",
    "0.1,0.2\n0.3\n": "line 2, value 2: missing",
    "0.1,,0.2\n0.3,0.1,0.1\n": "line 1, value 2: missing",
    "0.1,0.2\n0.3,high\n": "line 2, value 2: 'high' is not a number",
    "0.1,0.2\nx,y\n0.3,0.4\n": "line 2, value 1: 'x' is not a number",
    "NA,0.2\nNA,0.4\n": "line 1, value 1: 'NA' is not a number",
    "NA,NA\n0.1,0.2\n0.3,0.4\n": "line 1, value 1: 'NA' is not a number",
    "0.1,0.2\n0.3,7\n": "line 2, value 2: 7 is outside 0 to 1",
    "0.1,-0.2\n": "-0.2 is outside 0 to 1",
    "0.1,nan\n": "NaN is no density",
    "x,y,density\n0,0,0.1\n0,1,0.2\n1,0,0.3\n1,1,0.4\n": "lists cells one per line",
    ("0," * 200 + "\n") * 200: "more than the limit of 16,384 cells",
    "0" * 2_000_001: "larger than the limit",
}


def read_text_as_map(folder, text):
    (folder / "map.csv").write_bytes(text.encode())
    return read_map(folder / "map.csv")


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_map_reads_the_same_however_it_was_saved(form, tmp_path):
    assert read_text_as_map(tmp_path, AS_SAVED[form]) == GRID


@pytest.mark.parametrize(("text", "message"), FAULTY.items(), ids=FAULTY.values())
def test_a_faulty_map_is_refused_by_place_and_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=rf"map\.csv.*{message}"):
        read_text_as_map(tmp_path, text)


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2, min_side=2), elements=st.floats(0, 1)),
    st.sampled_from(",;\t "),
)
def test_what_numpy_writes_is_read_back(tmp_path_factory, grid, separator):
    folder = tmp_path_factory.mktemp("maps")
    np.savetxt(folder / "map.csv", grid, delimiter=separator)
    np.save(folder / "map.npy", grid)
    assert read_map(folder / "map.csv") == read_map(folder / "map.npy") == grid.tolist()


@given(st.text('01.,;"\t\n\r -e%x#\0', max_size=40))
def test_any_text_gives_a_rectangle_of_densities_or_a_clear_error(tmp_path_factory, text):
    try:
        grid = np.array(read_text_as_map(tmp_path_factory.mktemp("maps"), text))
    except InputError:
        return
    assert grid.ndim == 2
    assert ((grid >= 0) & (grid <= 1)).all()


@pytest.mark.parametrize(
    "array", [np.zeros(3), np.array([[{}, 1]]), np.array([["a"]]), np.full((2, 2), np.nan)]
)
def test_a_faulty_array_is_refused_and_never_unpickled(array, tmp_path):
    np.save(tmp_path / "map.npy", array)
    with pytest.raises(InputError, match=r"map\.npy"):
        read_map(tmp_path / "map.npy")
