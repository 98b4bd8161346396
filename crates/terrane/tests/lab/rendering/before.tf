resource "terraform_data" "values" {
  input = {
    same    = 1
    number  = 1
    gone    = "x"
    retyped = "a"
    nulled  = [1]
    list    = ["a", "b", "c", "d", "e", "f", "g", "h"]
    objects = [{ name = "a", port = 1, open = true }, { name = "b", port = 2, open = true }]
    script  = "#!/bin/sh\necho one\necho two\nexit\n"
    policy  = jsonencode({ Version = "1", Statement = [{ Effect = "Allow", Action = ["a", "b"] }] })
    spaced  = "{\"a\": [1, 2]}"
    to_json = "plain"
    empty   = "{}"
    secret  = sensitive("hunter2")
    hidden  = "was public"
    shown   = sensitive("now public")
    later   = { a = 1 }
    "a b"   = {}
    tags    = { a = "1", b = "2" }
  }
}

resource "random_pet" "keepers" {
  keepers = { same = "1", changed = "a", removed = "x" }
}

resource "random_shuffle" "list" {
  input = ["a", "b", "c", "d"]
  lifecycle {
    create_before_destroy = true
  }
}

resource "random_password" "orphan" {
  length = 8
}

resource "tls_private_key" "key" {
  algorithm = "ED25519"
}

resource "tls_cert_request" "blocks" {
  private_key_pem = tls_private_key.key.private_key_pem
  dns_names       = ["a.example"]
  subject {
    common_name  = "a.example"
    organization = "Example"
  }
}

resource "tls_cert_request" "same_block" {
  private_key_pem = tls_private_key.key.private_key_pem
  subject {
    common_name = "a.example"
  }
}

resource "local_file" "drifts" {
  filename = "drifts.txt"
  content  = "one\ntwo\n"
}

resource "terraform_data" "counted" {
  count = 2
}

resource "terraform_data" "keyed" {
  for_each = toset(["a", "b"])
}

resource "terraform_data" "old_name" {}

resource "terraform_data" "tainted" {}

resource "terraform_data" "requested" {}

resource "terraform_data" "triggered" {}

resource "terraform_data" "forgotten" {
  input = { a = ["x"] }
}

output "changed" {
  value = { list = tolist(["a"]), set = toset([1]), map = tomap({ k = "one\nEOT\n" }), none = tostring(null), empty = [] }
}

output "removed_with_a_long_name" {
  value = "a\nb"
}

output "secret" {
  value     = "hunter2"
  sensitive = true
}

output "same" {
  value = 1.5
}
