from urllib.parse import parse_qsl, urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from regard.service.wire.forms import parse_form
from regard.service.wire.schemas import TextFields
from regard.service.wire.tensors import InferRequest


@given(st.text("xy%+= &4", max_size=30))
def test_a_form_is_read_as_the_standard_library_reads_it(form):
    assert parse_form(form.encode()) == dict(parse_qsl(form))


@pytest.mark.parametrize("shift", range(3))
def test_no_escape_is_cut_in_a_long_field(shift):
    text = "a" * shift + "語 %" * 30_000
    assert parse_form(urlencode({"q": text}).encode()) == {"q": text}


@pytest.mark.parametrize(
    ("schema", "fields"),
    [
        (TextFields, {"q": [0] * 999}),
        (TextFields, {"glossary": dict.fromkeys(map(str, range(999)), 0)}),
        (InferRequest, {"inputs": [{"data": [0] * 999}]}),
        (InferRequest, {"inputs": [{"data": [[0] * 999] * 9, "shape": ["x"] * 999}]}),
        (InferRequest, {"inputs": [0] * 999, "outputs": [0] * 999}),
    ],
)
def test_errors_do_not_grow_with_the_wrong_entries(schema, fields):
    with pytest.raises(ValidationError) as caught:
        schema.model_validate(fields)
    assert caught.value.error_count() < 10
