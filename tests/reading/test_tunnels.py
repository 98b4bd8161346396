"""An ephemeral resource may open a tunnel, and a data source in `depends_on` may log in. No read goes ahead of those.

Here they read the parameter `/key`, before which the store denies all else. The provider's configuration does not
refer to them.
"""

from __future__ import annotations

import pytest

from tests.support.parameters import ids, parameter
from tests.support.stand_ins.parameter_store import ARN, READ

OPENERS = {
    "ephemeral": ("ephemeral.aws_ssm_parameter.key", f'ephemeral "aws_ssm_parameter" "key" {{ arn = "{ARN}/key" }}\n'),
    "data": ("data.aws_ssm_parameter.key", 'data "aws_ssm_parameter" "key" { name = "/key" }\n'),
}
CHILD = parameter("in_module") + 'output "id" { value = aws_ssm_parameter.in_module.id }\n'


def behind(opener):
    return (
        parameter("direct", arguments=f"depends_on = [{opener}]")
        + parameter("by_reference", ids("direct"))
        + parameter("by_depends_on", arguments="depends_on = [aws_ssm_parameter.by_reference]")
        + f"locals {{ id = {ids('direct')} }}\n"
        + parameter("by_local", "local.id")
        + f'module "child" {{\n  source     = "./child"\n  depends_on = [{opener}]\n}}\n'
        + parameter("by_output", "module.child.id")
    )


def expect_a_plan_with_no_request_before_the_key(engine, store):
    store.key, store.delay = "/key", 0.15
    done = engine.attempt("plan", "-detailed-exitcode")
    assert [call.name for call in store.calls if call.denied] == []
    assert done.returncode == 0, done.stdout + done.stderr
    assert set(store.names(READ)) == store.values.keys()


@pytest.mark.parametrize("kind", OPENERS)
def test_what_needs_the_key_waits_for_it(engine, store, write, create, kind):
    address, block = OPENERS[kind]
    (engine.path / "child").mkdir()
    (engine.path / "child/main.tf").write_text(CHILD)
    write(block + behind(address))
    engine.run("get")
    store.values["/key"] = "secret"
    create(block + behind(address))
    expect_a_plan_with_no_request_before_the_key(engine, store)


def test_a_reference_to_an_ephemeral_resource_waits_for_it(engine, store, create):
    address, block = OPENERS["ephemeral"]
    store.values["/key"] = "secret"
    direct = parameter("direct", "null", f"value_wo = {address}.value\n  value_wo_version = 1")
    create(block + direct.replace("value = null", "") + parameter("by_reference", ids("direct")))
    expect_a_plan_with_no_request_before_the_key(engine, store)


def test_what_needs_an_output_waits_for_its_depends_on(engine, store, write, create):
    address, block = OPENERS["data"]
    (engine.path / "child").mkdir()
    (engine.path / "child/main.tf").write_text(f'{block}output "ready" {{\n value = "x"\n depends_on = [{address}]\n}}')
    module = 'module "child" { source = "./child" }\n' + parameter("by_output", "module.child.ready")
    write(module)
    engine.run("get")
    store.values["/key"] = "secret"
    create(module)
    expect_a_plan_with_no_request_before_the_key(engine, store)
