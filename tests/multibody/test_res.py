import numpy as np
import pytest

import cubli_sym as cs
from cubli_sym import multibody as mb


@pytest.fixture
def read(tmp_path):
    def read(*texts, joints=("q",)):
        paths = [tmp_path / f"{x}.res" for x in ("q", "qd", "qdd")]
        for path, text in zip(paths, texts * 3, strict=False):
            path.write_bytes(text.encode())
        return mb.read_res(*paths, joints=joints)

    return read


def states(motion, times):
    return motion.compile(["q", "q'", "q''"])(np.array(times))


def test_the_files_values_come_back_exactly_from_a_first_time_of_zero(read):
    texts = "5 1\n5.001 -2\n5.5 3\n", "5 4\n5.001 5\n5.5 6\n", "5 7\n5.001 8\n5.5 9\n"
    found = states(read(*texts), np.array([5, 5.001, 5.5]) - 5)
    np.testing.assert_array_equal(found, [[1, 4, 7], [-2, 5, 8], [3, 6, 9]])


def test_a_quintic_is_exact_between_the_rows(read):
    motion = read("0 0\n1 1\n3 243", "0 0\n1 5\n3 405", "0 0\n1 20\n3 540")
    np.testing.assert_allclose(states(motion, [0.5, 2])[:, 0], [0.5**5, 32], rtol=1e-13)


def test_one_row_is_one_state(read):
    np.testing.assert_array_equal(states(read("2 1", "2 3", "2 4"), [0.0]), [[1, 3, 4]])


def test_robotrans_number_styles_are_read(read):
    motion = read("\ufeff  -0.000000e+00\t1.000000e-003 \r\n\r\n  1.0  2\r\n")
    np.testing.assert_array_equal(states(motion, [0, 1])[:, 0], [0.001, 2])


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["0 1\n1 NaN"], "line 2: column 2 holds NaN"),
        (["0 1\n1 1e999"], "infinity"),
        (["0 1\n1 2", "0 1\n1.001 2"], "times disagree: row 2"),
        (["0 1\n1 2", "0 1"], "has 1 rows"),
        (["0 1", "0 1 2"], "has 3 columns"),
        (["0 1 2"], "2 columns after the time, but joints names 1"),
        (["0 1\n1"], "line 2 has 1 columns"),
        (["0 1\n0 2"], "line 2: the time 0 does not come after"),
        (["t q\n0 1"], "line 1.*no header"),
        (["0,0 1,5"], "decimal points"),
        (["0 1_0"], "not a row of numbers"),
        ([""], "is empty"),
    ],
)
def test_faulty_files_are_refused_with_the_cause(read, texts, message):
    with pytest.raises(cs.InputError, match=message):
        read(*texts)
