"""Writes modules of `aws_ssm_parameter`, for the stand-in of the parameter store."""

from __future__ import annotations


def provider(url: str, arguments: str = "") -> str:
    return f"""
terraform {{
  required_providers {{
    aws = {{ source = "hashicorp/aws" }}
  }}
}}

provider "aws" {{
  region                      = "us-east-1"
  access_key                  = "testing"
  secret_key                  = "testing"
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
  endpoints {{ ssm = "{url}" }}
  {arguments}
}}
"""


def parameter(label: str, value: str = '"first"', arguments: str = "") -> str:
    """A block of one object, which is named `/LABEL`. Its value is an expression."""
    return f"""
resource "aws_ssm_parameter" "{label}" {{
  name  = "/{label}"
  type  = "String"
  value = {value}
  {arguments}
}}
"""


def ids(*labels: str) -> str:
    """An expression that needs these blocks, and does not change when their values do."""
    return '"' + " ".join(f"${{aws_ssm_parameter.{label}.id}}" for label in labels) + '"'


def layers(depth: int, width: int) -> str:
    """Objects named `/LAYER/INDEX`. Each layer's values are the names of the layer before."""
    return "".join(
        f"""
resource "aws_ssm_parameter" "layer{layer}" {{
  count = {width}
  name  = "/{layer}/${{count.index}}"
  type  = "String"
  value = {f"aws_ssm_parameter.layer{layer - 1}[count.index].id" if layer else '"first"'}
}}
"""
        for layer in range(depth)
    )


def service(name: str, release: int = 1) -> str:
    """Five blocks. The app needs the database and the queue, which need the network. The alarm needs the app."""
    network, database, queue, app = (f"{name}_{part}" for part in ("network", "database", "queue", "app"))
    return (
        parameter(network)
        + parameter(database, ids(network))
        + parameter(queue, ids(network))
        + parameter(app, f'format("release {release} on %s", {ids(database, queue)})')
        + parameter(f"{name}_alarm", ids(app))
    )


def chain_among(length: int, others: int) -> str:
    """A chain that starts at `/link0`, amid independent objects: no order of names or of lines has it at an end."""
    before, after = ([parameter(f"{letter}{number}") for number in range(others // 2)] for letter in "az")
    links = [parameter(f"link{number}", ids(f"link{number - 1}")) for number in range(1, length)]
    return "".join([*before, parameter("link0"), *links, *after])
