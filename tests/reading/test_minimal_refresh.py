"""`-minimal-refresh` reads only the objects that would change without a refresh, and the blocks that those need."""

from __future__ import annotations

import pytest

from tests.support.cli import pending, resource_changes
from tests.support.parameters import ids, parameter, provider, service
from tests.support.stand_ins.parameter_store import READ, WRITE, parameter_store

APP_AND_ITS_NEEDS = {"/shop_app", "/shop_database", "/shop_queue", "/shop_network"}


def services(release):
    return service("shop", release) + service("blog")


def changes(engine, *options):
    """Saves a plan, and gives its actions by the label of the block."""
    engine.run("plan", "-out=saved.plan", *options)
    found = pending(resource_changes(engine.json("show", "saved.plan")))
    return {address.removeprefix("aws_ssm_parameter."): actions for address, actions in found.items()}


def test_without_a_change_nothing_is_read(engine, store, create):
    create(services(1))
    store.values["/blog_app"] = "changed by hand"
    assert "not read" in engine.run("plan", "-minimal-refresh", "-detailed-exitcode")
    assert store.calls == []


def test_a_changed_object_is_read_with_what_it_needs(engine, store, create, write):
    create(services(1))
    write(services(2))
    assert changes(engine, "-minimal-refresh") == {"shop_app": ["update"]}
    assert sorted(store.names(READ)) == sorted(APP_AND_ITS_NEEDS)


def test_an_object_that_the_drift_of_a_needed_one_changes_is_read_too(engine, store, create, write):
    def resources(release):
        return (
            parameter("password", arguments="lifecycle { ignore_changes = [value] }")
            + parameter("app", f'"release {release} with ${{aws_ssm_parameter.password.value}}"')
            + parameter("schedule")
            + parameter("job", "aws_ssm_parameter.password.value", "depends_on = [aws_ssm_parameter.schedule]")
            + parameter("unchanged", ids("password"))
        )

    create(resources(1))
    write(resources(2))
    store.values["/password"] = "rotated"
    assert changes(engine, "-minimal-refresh") == {"app": ["update"], "job": ["update"]}
    assert set(store.names(READ)) == {"/app", "/password", "/job", "/schedule"}


def test_a_changed_object_that_is_gone_is_created(engine, store, create, write):
    create(services(1))
    write(services(2))
    del store.values["/shop_app"]
    # The alarm's value is the app's id, which is now unknown.
    assert changes(engine, "-minimal-refresh") == {"shop_app": ["create"], "shop_alarm": ["update"]}
    assert set(store.names(READ)) == APP_AND_ITS_NEEDS | {"/shop_alarm"}


def test_a_saved_plan_says_what_was_not_read_and_applies(engine, store, create, write):
    create(services(1))
    write(services(2))
    assert "not read" not in engine.run("plan", "-out=whole.plan") + engine.run("show", "whole.plan")
    assert "not read" in engine.run("plan", "-minimal-refresh", "-out=saved.plan")
    assert "not read" in engine.run("show", "saved.plan")
    engine.run("apply", "saved.plan")
    assert store.names(WRITE) == ["/shop_app"]
    assert store.values["/shop_app"] == "release 2 on /shop_database /shop_queue"
    engine.run("plan", "-detailed-exitcode")


@pytest.mark.parametrize("other", ["-refresh=false", "-refresh-only"])
def test_an_option_that_contradicts_it_is_refused(engine, store, create, other):
    create(parameter("only"))
    for command in (["plan"], ["apply", "-auto-approve"]):
        printed = engine.refusal(*command, "-minimal-refresh", other)
        assert "-minimal-refresh" in printed
        assert other in printed
    assert store.calls == []


def flag(value):
    return parameter("flag", f'"{value}"', "lifecycle { ignore_changes = [value] }")


FLAG = "nonsensitive(aws_ssm_parameter.flag.value)"


def test_what_decides_a_delete_is_read(engine, store, create, write):
    create(flag("off") + parameter("db", arguments="count = 1"))
    store.values["/flag"] = "on"

    write(flag("off") + parameter("db", arguments=f'count = {FLAG} == "on" ? 1 : 0'))
    assert changes(engine, "-minimal-refresh") == {}

    write(flag("off") + parameter("db", arguments=f'count = 0\nlifecycle {{ prevent_destroy = {FLAG} == "on" }}'))
    assert "Instance cannot be destroyed" in engine.refusal("plan", "-minimal-refresh")


def test_an_orphan_is_looked_for_where_its_provider_leads_now(engine, store, create, write):
    other = provider("URL", 'alias = "other"').partition("\n\n")[2].replace('"URL"', FLAG)
    with parameter_store() as earlier:
        create(flag(earlier.url) + other + parameter("db", arguments="provider = aws.other"))
        store.values |= {"/flag": store.url, "/db": earlier.values.pop("/db")}
        earlier.calls.clear()
        write(flag(earlier.url) + other)

        assert changes(engine, "-minimal-refresh") == {"db": ["delete"]}

        assert (store.names(READ), earlier.calls) == (["/flag", "/db"], [])
