import json
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy.sparse import csr_array

from dayzero.storage.serialization import (
    TREE_ARRAY_NAME,
    Serializable,
    compute_fingerprint,
    deserialize,
    serialize,
)


class Box(Serializable):
    content: object


LEAVES = st.none() | st.integers() | st.floats() | st.text()
LEAVES |= arrays.arrays(
    st.sampled_from(["f4", "i8", "?"]), arrays.array_shapes(min_dims=0, min_side=0)
)
TREES = st.recursive(
    LEAVES, lambda x: st.lists(x) | st.dictionaries(st.text("a.0"), x) | x.map(Box), max_leaves=8
)


def to_comparable(value):
    if isinstance(value, Box):
        return "box", to_comparable(value.content)
    if isinstance(value, dict):
        return "dict", [(key, to_comparable(part)) for key, part in value.items()]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return list(map(to_comparable, value)) if isinstance(value, list) else repr(value)


@given(TREES, TREES)
def test_whatever_is_stored_comes_back_and_has_its_own_fingerprint(value, other):
    restored = deserialize(serialize([value, other, value]))
    assert to_comparable(restored) == to_comparable([value, other, value])
    assert (compute_fingerprint(value) == compute_fingerprint(other)) == (
        to_comparable(value) == to_comparable(other)
    )


def test_what_is_shared_is_not_stored():
    large = np.arange(5)
    stored = serialize(Box([large]), {"large": large})
    assert list(stored) == [TREE_ARRAY_NAME]
    assert deserialize(stored, {"large": large}).content[0] is large


def test_a_file_can_name_no_other_class_and_no_index_out_of_bounds():
    tree = {"version": 3, "root": {"path": "", "type": "wave.Wave_write", "fields": {"f": "x"}}}
    with pytest.raises(ValueError, match="is missing"):
        deserialize({TREE_ARRAY_NAME: np.frombuffer(json.dumps(tree).encode(), np.uint8)})
    assert "wave" not in sys.modules
    stored = serialize(csr_array(np.eye(2)))
    stored["1"] = np.array([0, 9])
    with pytest.raises(ValueError, match="indices must be < 2"):
        deserialize(stored)
