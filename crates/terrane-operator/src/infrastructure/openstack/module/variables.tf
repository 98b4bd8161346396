# These come from the credentials' Secret, as TF_VAR_ variables.

variable "DOMAIN_NAME" { type = string }
variable "TENANT_NAME" { type = string }
variable "USER_NAME" { default = "" }
variable "APPLICATION_CREDENTIAL_ID" { default = "" }
variable "APPLICATION_CREDENTIAL_NAME" { default = "" }
variable "CA_CERT" { default = "" }

variable "PASSWORD" {
  default   = ""
  sensitive = true
}

variable "APPLICATION_CREDENTIAL_SECRET" {
  default   = ""
  sensitive = true
}

# These come from the Infrastructure and its cloud profile.

variable "auth_url" { type = string }
variable "profile_ca_cert" { type = string }
variable "insecure" { type = bool }
variable "region" { type = string }
variable "name" { type = string }
variable "floating_pool" { type = string }
variable "workers" { type = string }
variable "dns_servers" { type = list(string) }
variable "use_snat" { type = bool }
variable "share_network" { type = bool }

# Each of these may be null.

variable "floating_subnet" { type = string }    # A regular expression over the names of the pool's subnets.
variable "floating_subnet_id" { type = string } # The first subnet that it matches.
variable "router_id" { type = string }          # An existing router.
variable "network_id" { type = string }         # An existing network.
variable "ssh_public_key" { type = string }

# The Infrastructure's own floatingPoolSubnetName, or "". It is kept as an output, so that a change can be refused.
variable "chosen_floating_subnet" { type = string }
