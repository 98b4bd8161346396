resource "terraform_data" "values" {
  input = {
    same    = 1
    number  = 2.5
    added   = [true, null, { a = "é\t\"" }]
    retyped = ["a"]
    nulled  = null
    list    = ["a", "b", "c", "x", "e", "f", "g", "h", "i"]
    objects = [{ name = "a", port = 1, open = true }, { name = "b", port = 3, open = true }]
    script  = "#!/bin/sh\necho one\necho three\nexit\n"
    policy  = jsonencode({ Version = "1", Statement = [{ Effect = "Deny", Action = ["a", "b"] }] })
    spaced  = "{\"a\":[1,2]}"
    to_json = "[1]"
    empty   = "{ }"
    secret  = sensitive("hunter3")
    hidden  = sensitive("was public")
    shown   = "now public"
    later   = random_pet.keepers.id
    "a b"   = { c = 1 }
    tags    = { a = "1", b = "3" }
  }
}

resource "random_pet" "keepers" {
  keepers = { same = "1", changed = "b", added = null }
}

resource "random_shuffle" "list" {
  input = ["a", "b", "c", "e"]
  lifecycle {
    create_before_destroy = true
  }
}

resource "tls_private_key" "key" {
  algorithm = "ED25519"
}

resource "tls_cert_request" "blocks" {
  private_key_pem = tls_private_key.key.private_key_pem
  subject {
    common_name  = "b.example"
    organization = "Example"
  }
}

resource "tls_cert_request" "same_block" {
  private_key_pem = tls_private_key.key.private_key_pem
  uris            = ["https://a.example"]
  subject {
    common_name = "a.example"
  }
}

resource "tls_self_signed_cert" "created" {
  private_key_pem       = tls_private_key.key.private_key_pem
  validity_period_hours = 1
  allowed_uses          = []
  subject {
    common_name = sensitive("hunter2")
  }
}

resource "local_file" "drifts" {
  filename = "drifts.txt"
  content  = "one\nthree\n"
}

data "local_file" "late" {
  filename = "${random_pet.keepers.id}.txt"
}

resource "terraform_data" "counted" {
  count = 1
}

resource "terraform_data" "keyed" {
  for_each = toset(["a"])
}

resource "terraform_data" "new_name" {}

moved {
  from = terraform_data.old_name
  to   = terraform_data.new_name
}

resource "terraform_data" "tainted" {}

resource "terraform_data" "requested" {}

resource "terraform_data" "triggered" {
  lifecycle {
    replace_triggered_by = [random_pet.keepers]
  }
}

removed {
  from = terraform_data.forgotten
  lifecycle {
    destroy = false
  }
}

resource "random_integer" "imported" {
  min = 1
  max = 9
}

import {
  to = random_integer.imported
  id = "5,1,9"
}

output "changed" {
  value = { list = tolist(["a", "b"]), set = toset([1]), map = tomap({ k = "one\ntwo\n" }), none = "x", empty = [] }
}

output "added" {
  value = random_pet.keepers.id
}

output "secret" {
  value     = "hunter3"
  sensitive = true
}

output "same" {
  value = 1.5
}
