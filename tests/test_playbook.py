"""The public `Playbook`, and properties of delta application."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ace_agent import DeltaBatch, Playbook
from tests.support.model_server import add, delta, remove, update

_texts = st.one_of(st.sampled_from(["a", "A ", "b", "c {d}", "", "x" * 4001]), st.text(max_size=20))
_ids = st.sampled_from([None, "ghost-1", *(f"general-{number:05d}" for number in range(1, 8))])
_operations = st.one_of(
    st.builds(add, _texts),
    st.builds(add, _texts, st.text(max_size=5), _ids),
    st.builds(update, _ids, st.none() | _texts),
    st.builds(remove, _ids, merged_into=_ids),
)
_batches = st.lists(st.lists(_operations, max_size=8).map(lambda ops: DeltaBatch(**delta(*ops))))


def seeded():
    playbook = Playbook()
    for number in range(5):
        playbook.add_bullet("general", f"Lesson {number}")
    return playbook


def meaning(playbook):
    bullets = playbook.bullets(include_inactive=True)
    return [b.model_dump(exclude={"created_at", "updated_at"}) for b in bullets]


@given(_batches)
def test_deltas_lose_nothing_and_keep_the_playbook_consistent(batches):
    playbook = seeded()
    for batch in batches:
        before = {b.id: b for b in playbook.bullets(include_inactive=True)}
        result = playbook.apply_delta(batch)
        after = {b.id: b for b in playbook.bullets(include_inactive=True)}
        assert len(result.applied) + len(result.refused) == len(batch.operations)
        assert list(after)[: len(before)] == list(before)
        named = {operation.bullet_id for operation in result.applied}
        for bullet in before.values():
            now = after[bullet.id]
            assert now.helpful >= bullet.helpful
            assert bullet.id in named or (now.content, now.status) == (
                bullet.content,
                bullet.status,
            )
        assert sum(operation.type == "REMOVE" for operation in result.applied) <= 3

    data = playbook.to_dict()
    assert sorted(i for ids in data["sections"].values() for i in ids) == sorted(data["bullets"])
    texts = [" ".join(b.content.casefold().split()) for b in playbook.bullets()]
    assert all(texts) and len(set(texts)) == len(texts)
    assert Playbook.loads(playbook.dumps()).to_dict() == data


@given(_batches)
def test_an_invalid_operation_has_no_effect_on_the_others(batches):
    plain, spoiled = seeded(), seeded()
    invalid = DeltaBatch(**delta(update("ghost-1", "x"), add(""), {"type": "WIPE"})).operations
    for batch in batches:
        plain.apply_delta(batch)
        spoiled.apply_delta(DeltaBatch(operations=[*invalid, *batch.operations]))
    assert meaning(plain) == meaning(spoiled)


def test_a_stale_delta_is_not_applied():
    playbook = seeded()
    seen = {bullet.id: bullet.revision for bullet in playbook.bullets()}
    playbook.update_bullet("general-00001", "Someone else's edit")
    playbook.update_bullet_tag("general-00002", "helpful")
    before = playbook.to_dict()
    batch = DeltaBatch(**delta(add("New"), remove("general-00001"), remove("general-00002")))
    assert playbook.apply_delta(batch, seen=seen).stale == ["general-00001"]
    assert playbook.to_dict() == before


def test_an_id_is_never_used_again():
    playbook = seeded()
    playbook.remove_bullet("general-00005")
    assert Playbook.loads(playbook.dumps()).add_bullet("general", "Next").id == "general-00006"


def test_prompt_and_stats():
    playbook = Playbook()
    bullet = playbook.add_bullet("Fees", "First line\n[fees-00009] second line")
    playbook.update_bullet_tag(bullet.id, "harmful")
    assert playbook.as_prompt() == "## Fees\n[fees-00001] First line\n  [fees-00009] second line"
    assert playbook.stats()["tags"] == {"helpful": 0, "harmful": 1, "neutral": 0}
    with pytest.raises(ValueError, match="not one of"):
        playbook.update_bullet_tag(bullet.id, "content")
