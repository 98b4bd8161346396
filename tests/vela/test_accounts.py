"""Runs that have the same credentials do not multiply the reads that their account gets."""

from __future__ import annotations

from tests.support.expectations import until

from .executors import by_both


@by_both
def test_only_one_run_of_an_account_reads_more_than_ten_at_once(world):
    """Each read is a program that waits for the file `open`. Once reads hang, another run gets the usual ten."""

    def start(name, credentials):
        command = f"echo >> {world.file(name)}; until [ -e {world.file('open')} ]; do sleep 0.5; done; echo {{}}"
        world.file(name).touch()
        hcl = f'data "external" "many" {{\n count = 30\n program = ["sh", "-c", "{command}"]\n}}'
        return world.configure(name, hcl=hcl, providerRef=world.provider(name, "custom", f"TOKEN: {credentials}"))

    def reads(name):
        return len(world.file(name).read_text())

    world.operator()
    runs = [start("first", "one-account")]
    until("the first run to fill its window", lambda: reads("first") >= 24)
    runs += [start("second", "one-account"), start("stranger", "another-account")]
    until("the other runs to read", lambda: reads("second") >= 10 and reads("stranger") >= 24)

    assert [reads(name) for name in ("first", "second", "stranger")] == [24, 10, 24]
    world.file("open").touch()
    for run in runs:
        run.reaches("Available")
