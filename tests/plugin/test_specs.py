from dataclasses import dataclass, field
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import matchmark as mm
from matchmark.plugin.registry import Registry
from matchmark.plugin.specs import Spec

REGISTRY = Registry()


@dataclass
class TypedFields(mm.Split):
    integer: int = 1
    real: float = 1.0
    flag: bool = False
    mode: Literal["a", 2] = "a"
    optional: int | None = 3
    strings: tuple[str, ...] = ()
    models: list[mm.Recommender] = field(default_factory=list)

    def test_masks(self, ratings, rng):
        return []


def configure_fields(text):
    return REGISTRY.reconfigure(
        REGISTRY.configure("split", TypedFields), dict(Spec.parse(f"x:{text}").values)
    )


@pytest.mark.parametrize(
    ("kind", "spec", "key"),
    [
        ("model", "mf-bias", "mf-bias"),
        ("model", "item-knn: similarity=cosine, k=20", "item-knn:k=20,similarity=cosine"),
        ("model", "mf(lr=5e-3,factors=08)", "mf:factors=8,lr=0.005"),
        ("split", "holdout:test=.20", "holdout:test=0.2"),
        ("metric", "ndcg@5", "ndcg@5"),
        ("metric", "long-tail@5:head=0.1", "long-tail@5:head=0.1"),
    ],
)
def test_key_is_name_with_sorted_explicit_parameters(kind, spec, key):
    configured = REGISTRY.configure(kind, spec)
    assert (configured.spec, configured.key) == (spec, key)


def test_values_are_converted_to_field_types():
    configured = configure_fields(
        'flag=true,mode=2,optional=none,strings=[a,"b,c"],models=[mf(factors=3,epochs=2),baseline]'
    )
    assert (
        configured.component.flag,
        configured.component.mode,
        configured.component.optional,
    ) == (True, 2, None)
    assert configured.component.strings == ("a", "b,c")
    assert [model.name for model in configured.component.models] == ["mf", "baseline"]
    assert "models=[mf(epochs=2,factors=3),baseline]" in configured.key


@given(st.integers(), st.floats(allow_nan=False, allow_infinity=False), st.booleans())
def test_key_round_trips(integer, real, flag):
    first = configure_fields(f"integer={integer},real={real!r},flag={flag}")
    assert (
        first.component
        == TypedFields(integer, real, flag)
        == configure_fields(first.key.partition(":")[2]).component
    )


@pytest.mark.parametrize(
    ("kind", "spec", "message"),
    [
        ("model", "mf-bais", "did you mean 'mf-bias'"),
        ("model", "mf:factor=3", "did you mean 'factors'"),
        ("model", "mf:factors=many", "valid integer"),
        ("model", "mf:factors=0", "greater than or equal to 1"),
        ("model", "mf:lr=nan", "finite|greater than"),
        ("model", "mf:factors", "expected key=value"),
        ("model", "mf:factors=1,factors=2", "twice"),
        ("model", "mf:factors=[1", "lacks a closing"),
        ("model", "mf:factors=__import__('os')", "valid integer"),
        ("model", "item-knn:similarity=cos", "'cosine'"),
        ("model", "", "cannot parse"),
        ("metric", "ndcg", "did you mean 'ndcg@10'"),
        ("metric", "ndcg@0", "greater than or equal to 1"),
        ("split", "last:n=1,share=0.1", "exclusive"),
    ],
)
def test_invalid_spec_error_names_cause(kind, spec, message):
    with pytest.raises(mm.SpecError, match=message):
        REGISTRY.configure(kind, spec)
