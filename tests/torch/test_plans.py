"""A plan is used again only for what it was made for."""

import weakref

import pytest
import torch

import tarena
import tarena.torch as tt
from tarena.torch._loading import Loading


@pytest.fixture
def into(client):
    """Filled once, so that it has a plan, and zeroed."""
    tt.put_state_dict(client, "set", {"a": torch.ones(4), "b": torch.full((4,), 2.0), "n": 1})
    state = {"a": torch.zeros(4), "b": torch.zeros(4), "n": 0}
    tt.get_state_dict(client, "set", into=state)
    state["a"].zero_()
    state["b"].zero_()
    return state


def test_the_next_step_needs_no_new_plan(client, into, monkeypatch):
    tt.put_state_dict(client, "set", {"a": torch.full((4,), 3.0), "b": torch.ones(4), "n": 2})
    monkeypatch.delattr(Loading, "_make_plan")
    tt.get_state_dict(client, "set", into=into)
    assert (into["a"].tolist(), into["n"]) == ([3] * 4, 2)


def test_replaced_tensors_are_neither_written_nor_kept(client, into):
    old_a, old_b = into["a"], into["b"].detach()
    into["a"] = torch.zeros(8)[::2]
    into["b"].data = torch.zeros(4)
    tt.get_state_dict(client, "set", into=into)
    assert (into["a"].sum(), into["b"].sum(), old_a.sum(), old_b.sum()) == (4, 8, 0, 0)
    gone = weakref.ref(into.pop("a"))
    assert gone() is None


def test_reordered_keys_get_their_own_tensors(client, into):
    swapped = {"b": into["a"], "a": into["b"], "n": 0}
    tt.get_state_dict(client, "set", into=swapped)
    assert (swapped["a"].sum(), swapped["b"].sum()) == (4, 8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensor: tensor.resize_(2), r"destination \(2,\)"),
        (lambda tensor: tensor.untyped_storage().resize_(0), "no memory of its own"),
        (lambda tensor: setattr(tensor, "data", tensor.half()), "destination float16"),
    ],
)
def test_a_changed_tensor_is_refused(client, into, change, message):
    change(into["b"])
    with pytest.raises(tarena.ArgumentError, match=message) as caught:
        tt.get_state_dict(client, "set", into=into)
    assert "b" in str(caught.value)
    assert not into["a"].any()


def test_a_version_with_other_shapes_is_noticed(client, into):
    tt.put_state_dict(client, "set", {"a": torch.ones(4), "b": torch.ones(5), "n": 1})
    with pytest.raises(tt.MismatchError, match=r"shape \(5,\)"):
        tt.get_state_dict(client, "set", into=into)
