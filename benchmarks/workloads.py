#!/usr/bin/env python3
"""Write a benchmark workload: workloads.py NAME SIZE DIR

  flat     SIZE resources by for_each over a map: random_id and null_resource
  flatset  flat with for_each = toset(list), which costs tofu about 3x more
  chain    SIZE random_id blocks, each depending on the one before
  linked   two blocks with count = SIZE, where b[i] reads a[i]
  modules  SIZE instances of a child module with 4 resources each
  small    5 resources from random, tls and local (SIZE is ignored)
  aws      5 aws resources for a mock at var.endpoint (SIZE is ignored)
  spec     flat, as a Kusion Spec in DIR/spec.json (JSON is also YAML)

Output is deterministic. Every workload converges: a second plan is empty.
Change var.generation to make flat, chain and modules replace everything.
"""

import json
import pathlib
import sys
from collections.abc import Callable

Files = dict[str, str]

VERSIONS = {"random": "3.9.0", "null": "3.3.0", "tls": "4.3.0", "local": "2.9.0", "aws": "6.46.0"}

GENERATION = """
variable "generation" {
  type    = string
  default = "1"
}
"""


def require(*names: str) -> str:
    rows = "".join(
        f'    {n} = {{\n      source  = "hashicorp/{n}"\n      version = "{VERSIONS[n]}"\n    }}\n' for n in names
    )
    return f"terraform {{\n  required_providers {{\n{rows}  }}\n}}\n"


def keys(size: int) -> tuple[list[str], list[str]]:
    """Instance keys of flat and spec: (for random_id, for null_resource)."""
    names = [f"k{i:05d}" for i in range(size)]
    return names[0::2], names[1::2]


def flat(size: int, each: str = "local.keys.{}") -> Files:
    # Keys come from a file because range() refuses more than 1024 values.
    shaped = [ks if each.startswith("toset") else {k: k for k in ks} for ks in keys(size)]
    return {
        "keys.json": json.dumps({"ids": shaped[0], "nulls": shaped[1]}),
        "main.tf": require("random", "null")
        + GENERATION
        + """
locals {
  keys = jsondecode(file("${path.module}/keys.json"))
}

resource "random_id" "r" {
  for_each    = """
        + each.format("ids")
        + """
  byte_length = 8
  keepers     = { key = each.key, generation = var.generation }
}

resource "null_resource" "n" {
  for_each = """
        + each.format("nulls")
        + """
  triggers = { key = each.key, generation = var.generation }
}

output "total" {
  value = length(random_id.r) + length(null_resource.n)
}
""",
    }


def flatset(size: int) -> Files:
    return flat(size, "toset(local.keys.{})")


def chain(size: int) -> Files:
    text, before = require("random") + GENERATION, "var.generation"
    for i in range(size):
        text += f'\nresource "random_id" "r{i}" {{\n  byte_length = 8\n  keepers     = {{ before = {before} }}\n}}\n'
        before = f"random_id.r{i}.hex"
    return {"main.tf": text + f'\noutput "last" {{\n  value = {before}\n}}\n'}


def linked(size: int) -> Files:
    return {
        "main.tf": require("random", "null")
        + f"""
resource "random_id" "a" {{
  count       = {size}
  byte_length = 8
}}

resource "null_resource" "b" {{
  count    = {size}
  triggers = {{ indexed = random_id.a[count.index].hex, splat = element(random_id.a[*].id, count.index) }}
}}
"""
    }


def modules(size: int) -> Files:
    return {
        "main.tf": require("random", "null")
        + GENERATION
        + f"""
module "app" {{
  source = "./app"
  count  = {size}
  name   = format("app-%04d", count.index)
  index  = count.index
  labels = {{ team = "t${{count.index % 7}}", generation = var.generation }}
}}

output "ids" {{
  value = {{ for m in module.app : m.name => m.id }}
}}
""",
        "app/main.tf": require("random", "null")
        + """
variable "name" {
  type = string
  validation {
    condition     = can(regex("^[a-z][a-z0-9-]+$", var.name))
    error_message = "The name must be a DNS label."
  }
}

variable "index" {
  type = number
}

variable "labels" {
  type = map(string)
}

locals {
  network = cidrsubnet("10.0.0.0/8", 14, var.index)
  zones   = { for i, z in ["a", "b"] : z => cidrsubnet(local.network, 2, i) }
  labels  = merge({ for k, v in var.labels : upper(k) => v if v != "" }, { NAME = var.name })
}

resource "random_id" "id" {
  byte_length = 4
  prefix      = "${var.name}-"
  keepers     = local.labels
}

resource "null_resource" "zone" {
  for_each = local.zones
  triggers = { owner = random_id.id.hex, cidr = each.value }
}

resource "null_resource" "summary" {
  triggers = {
    zones  = join(",", [for z in null_resource.zone : z.id])
    digest = sha256(jsonencode(local.labels))
  }
}

output "name" {
  value = var.name
}

output "id" {
  value = random_id.id.hex
}
""",
    }


def small(_size: int) -> Files:
    # No RSA and no random_password: key search and bcrypt would hide the engine.
    return {
        "main.tf": require("random", "tls", "local")
        + """
resource "random_pet" "name" {}

resource "random_id" "suffix" {
  byte_length = 4
}

resource "tls_private_key" "key" {
  algorithm   = "ECDSA"
  ecdsa_curve = "P256"
}

resource "tls_self_signed_cert" "cert" {
  private_key_pem       = tls_private_key.key.private_key_pem
  validity_period_hours = 8760
  allowed_uses          = ["digital_signature", "server_auth"]
  subject {
    common_name = "${random_pet.name.id}-${random_id.suffix.hex}.test"
  }
}

resource "local_file" "cert" {
  filename = "${path.module}/out/cert.pem"
  content  = tls_self_signed_cert.cert.cert_pem
}

output "name" {
  value = random_pet.name.id
}
"""
    }


def aws(_size: int) -> Files:
    # No SQS queue: the provider polls it for about 25 s after creation.
    return {
        "main.tf": require("aws")
        + """
variable "endpoint" {
  type    = string
  default = "http://127.0.0.1:5000"
}

variable "name" {
  type    = string
  default = "bench"
}

provider "aws" {
  region                      = "us-east-1"
  access_key                  = "testing"
  secret_key                  = "testing"
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
  s3_use_path_style           = true
  endpoints {
    ec2 = var.endpoint
    iam = var.endpoint
    s3  = var.endpoint
    ssm = var.endpoint
    sts = var.endpoint
  }
}

resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
  tags       = { Name = var.name }
}

resource "aws_subnet" "main" {
  vpc_id     = aws_vpc.main.id
  cidr_block = "10.0.1.0/24"
}

resource "aws_s3_bucket" "data" {
  bucket = "${var.name}-data"
}

resource "aws_iam_role" "app" {
  name = "${var.name}-app"
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = "ec2.amazonaws.com" }
    }]
  })
}

resource "aws_ssm_parameter" "subnet" {
  name  = "/${var.name}/subnet"
  type  = "String"
  value = aws_subnet.main.id
}

output "bucket" {
  value = aws_s3_bucket.data.id
}
"""
    }


def spec(size: int) -> Files:
    def resource(provider: str, kind: str, key: str, attributes: dict[str, object]) -> dict[str, object]:
        return {
            "id": f"hashicorp:{provider}:{kind}:{key}",
            "type": "Terraform",
            "attributes": attributes,
            "extensions": {
                "provider": f"registry.terraform.io/hashicorp/{provider}/{VERSIONS[provider]}",
                "providerMeta": {},
                "resourceType": kind,
            },
        }

    ids, nulls = keys(size)
    items = [
        resource("random", "random_id", k, {"byte_length": 8, "keepers": {"key": k, "generation": "1"}}) for k in ids
    ]
    items += [resource("null", "null_resource", k, {"triggers": {"key": k, "generation": "1"}}) for k in nulls]
    return {"spec.json": json.dumps({"resources": items}, indent=1) + "\n"}


WORKLOADS: dict[str, Callable[[int], Files]] = {
    f.__name__: f for f in (flat, flatset, chain, linked, modules, small, aws, spec)
}


def write(name: str, size: int, directory: pathlib.Path) -> None:
    for file, text in WORKLOADS[name](size).items():
        (directory / file).parent.mkdir(parents=True, exist_ok=True)
        (directory / file).write_text(text)


def main(argv: list[str]) -> None:
    if len(argv) != 4 or argv[1] not in WORKLOADS or not argv[2].isdecimal():
        sys.exit(__doc__)
    write(argv[1], int(argv[2]), pathlib.Path(argv[3]))


if __name__ == "__main__":
    main(sys.argv)
