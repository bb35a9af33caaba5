from hypothesis import given, settings
from hypothesis import strategies as st
from klamm.protocol import packing
from klamm.protocol.records import Record, build_batch, iter_records
from support.forms import interpreted

FIELDS = st.none() | st.binary(max_size=200)
HEADERS = st.lists(st.tuples(st.text(max_size=5), FIELDS), max_size=3)
RECORDS = st.builds(Record, FIELDS, FIELDS, HEADERS, st.integers(0, 2**63 - 1))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(RECORDS, min_size=1, max_size=5))
def test_both_forms_write_the_same_and_it_reads_back(records):
    ours, theirs = bytearray(), bytearray()
    summary = packing.pack_records(ours, records, 7)
    assert (summary, ours) == (interpreted(packing).pack_records(theirs, records, 7), theirs)
    read = iter_records(build_batch(records, 7))
    assert [(r.key, r.value, list(r.headers), r.timestamp) for r in read] == [
        (r.key, r.value, r.headers, r.timestamp) for r in records
    ]
