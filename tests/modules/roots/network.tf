# Calls tests/modules/network.

variable "endpoint" {
  description = "Loopback address of moto_server."
  type        = string
}

provider "aws" {
  region                  = "eu-west-1"
  access_key              = "testing"
  secret_key              = "testing"
  skip_metadata_api_check = true

  default_tags {
    tags = { suite = "network" }
  }

  endpoints {
    ec2 = var.endpoint
    iam = var.endpoint
    sts = var.endpoint
  }
}

module "this" {
  source = "./module"
  cidr   = "10.8.0.0/16"
  zones  = ["eu-west-1b", "eu-west-1a"]
  ports  = { web = { port = 443, from = ["0.0.0.0/0"] }, metrics = { port = 9100 } }
}
