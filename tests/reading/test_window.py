"""How many requests are in flight, what happens when the cloud refuses some, and which creates go first.

The store holds its answers until enough requests are in flight. Its delay then gives one too many the time to arrive.
"""

from __future__ import annotations

import pytest

from tests.support.parameters import chain_among, layers
from tests.support.stand_ins.parameter_store import READ, WRITE, Hold


def hold_until_in_flight(store, count, delay=0.0):
    store.calls.clear()
    store.hold, store.delay = Hold(until=lambda: store.in_flight >= count), delay


def test_more_than_ten_reads_are_in_flight_by_default(engine, store, create):
    create(layers(1, 30))
    hold_until_in_flight(store, 11)
    engine.run("plan", "-detailed-exitcode")
    assert store.most_in_flight() > 10


@pytest.mark.parametrize("ceiling", [1, 3, 15])
def test_parallelism_is_a_ceiling_on_creates_and_reads(engine, store, write, ceiling):
    write(layers(2, ceiling + 1))
    for command in (("apply", "-auto-approve"), ("plan", "-detailed-exitcode")):
        hold_until_in_flight(store, ceiling, delay=0.04)
        engine.run(*command, f"-parallelism={ceiling}")
        assert store.most_in_flight() == ceiling, command


def test_ten_creates_are_in_flight_by_default(engine, store, write):
    write(layers(1, 30))
    hold_until_in_flight(store, 10, delay=0.05)
    engine.run("apply", "-auto-approve")
    assert store.most_in_flight() == 10
    assert len(store.values) == 30


def test_the_head_of_a_long_chain_is_among_the_first_ten_creates(engine, store, write):
    write(chain_among(length=6, others=60))
    hold_until_in_flight(store, 10)
    engine.run("apply", "-auto-approve")
    assert store.hold.was_met
    assert "/link0" in store.names(WRITE)[:10]


def test_the_provider_of_these_tests_never_retries(engine, store, create):
    create(layers(1, 1))
    store.capacity, store.refusal_status = 0, 429
    assert "StatusCode: 429" in engine.refusal("plan", "-parallelism=1")
    assert len(store.calls) == 1


def test_a_cloud_that_always_refuses_is_reported_once_for_each_object(engine, store, create):
    create(layers(1, 15))
    store.capacity, store.refusal_status, store.delay = 0, 429, 0.05
    printed = engine.refusal("plan")
    assert [printed.count(f"reading SSM Parameter ({name})") for name in store.values] == [1] * 15


# Ten at a time make at most 50 requests a second.
@pytest.mark.parametrize(("limit", "most", "width"), [("capacity", 10, 15), ("rate", 55, 40)])
def test_a_provider_that_never_retries_gets_its_plan(engine, store, create, tally, limit, most, width):
    create(layers(2, width))
    store.refusal_status, store.delay = 429, 0.2
    setattr(store, limit, most)
    engine.run("plan", "-detailed-exitcode")
    assert set(store.names(READ)) == store.values.keys()
    tally(f"requests refused above the {limit}", store.refused())


def test_timings_show_the_window_and_what_throttling_has_cost(engine, store, create):
    create(layers(1, 15))
    store.refusal_status, store.delay, store.capacity = 429, 0.2, 10
    hold_until_in_flight(store, 15, delay=0.2)

    report = engine.attempt("plan", "-timings").stderr

    rows = report.partition('Reads at once: provider["registry.opentofu.org/hashicorp/aws"]\n')[2].partition("\n\n")[0]
    *sizes, lost = (row.split()[2] for row in rows.splitlines())
    # Five do not fit. Until those are answered, they may crowd out the second request of one that did.
    assert store.refused() >= 5
    assert (sizes, int(lost)) == (["24", "10"], store.refused()), report
    assert "Lost to throttling" in rows
