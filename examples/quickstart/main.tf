# A private certificate authority, and a server certificate that it signs. The files go to out/.

terraform {
  required_providers {
    local  = { source = "hashicorp/local", version = "~> 2.9" }
    random = { source = "hashicorp/random", version = "~> 3.9" }
    tls    = { source = "hashicorp/tls", version = "~> 4.3" }
  }
}

variable "dns_names" {
  description = "The names that the server answers to. The first is its common name."
  type        = list(string)
  default     = ["localhost"]

  validation {
    condition     = length(var.dns_names) > 0
    error_message = "Give at least one name."
  }
}

locals {
  day = 24
}

# Tells this authority from others in a trust store.
resource "random_pet" "authority" {}

resource "tls_private_key" "key" {
  for_each    = toset(["authority", "server"])
  algorithm   = "ECDSA"
  ecdsa_curve = "P256"
}

resource "tls_self_signed_cert" "authority" {
  private_key_pem       = tls_private_key.key["authority"].private_key_pem
  is_ca_certificate     = true
  validity_period_hours = 3650 * local.day
  allowed_uses          = ["cert_signing", "crl_signing"]

  subject {
    common_name = "Development CA ${random_pet.authority.id}"
  }
}

resource "tls_cert_request" "server" {
  private_key_pem = tls_private_key.key["server"].private_key_pem
  dns_names       = var.dns_names
  ip_addresses    = ["127.0.0.1"]

  subject {
    common_name = var.dns_names[0]
  }
}

# An apply in the last 30 days of the certificate's life renews it.
resource "tls_locally_signed_cert" "server" {
  cert_request_pem      = tls_cert_request.server.cert_request_pem
  ca_private_key_pem    = tls_private_key.key["authority"].private_key_pem
  ca_cert_pem           = tls_self_signed_cert.authority.cert_pem
  validity_period_hours = 90 * local.day
  early_renewal_hours   = 30 * local.day
  allowed_uses          = ["digital_signature", "server_auth"]
}

resource "local_file" "certificate" {
  for_each = {
    ca     = tls_self_signed_cert.authority.cert_pem
    server = tls_locally_signed_cert.server.cert_pem
  }
  filename        = "${path.module}/out/${each.key}.pem"
  content         = each.value
  file_permission = "0644"
}

resource "local_sensitive_file" "server_key" {
  filename        = "${path.module}/out/server-key.pem"
  content         = tls_private_key.key["server"].private_key_pem
  file_permission = "0600"
}

output "files" {
  value = concat([for file in local_file.certificate : file.filename], [local_sensitive_file.server_key.filename])
}

output "expires" {
  value = tls_locally_signed_cert.server.validity_end_time
}
