from random import Random

import pytest
from klamm.broker.metadata import table as module
from klamm.broker.metadata.table import Table, TableDraft


@pytest.mark.parametrize("seed", range(5))
def test_every_version_stays_like_its_dict_and_any_two_compare(seed, monkeypatch):
    monkeypatch.setattr(module, "PAGE_SIZE", 4)
    random = Random(seed)
    values = [object() for _ in range(3)]
    versions = [(Table(), {})]
    for _ in range(200):
        base, model = random.choice(versions[-3:])
        draft, model = TableDraft(base), dict(model)
        removing = random.random()
        for _ in range(random.randrange(30)):
            key = f"key-{random.randrange(40)}"
            if random.random() < removing:
                assert draft.pop(key, None) is model.pop(key, None)
            else:
                draft[key] = model[key] = random.choice(values)
        versions.append((draft.finish(), model))
    for table, model in versions:
        assert (len(table), list(table.items())) == (len(model), list(model.items()))
        assert (list(table), list(table.values())) == (list(model), list(model.values()))
        assert table == model == Table(model.items())
        old, before = random.choice(versions)
        for key in before:
            assert (key in table, table.get(key)) == (key in model, model.get(key))
        changed = [key for key in model | before if model.get(key) is not before.get(key)]
        assert sorted(table.changed_since(old)) == sorted(changed)


def test_a_draft_that_writes_nothing_gives_back_its_base():
    base = Table([("a", 1)])
    draft = TableDraft(base)
    assert draft.pop("b", None) is None
    assert draft.finish() is base
