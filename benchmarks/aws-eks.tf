# Calls terraform-aws-eks: a cluster with its key, log group and security groups, and two managed node groups.
# moto has no add-ons and no access entries.

variable "endpoint" {
  description = "Loopback address of moto_server."
  type        = string
}

provider "aws" {
  region                  = "eu-west-1"
  access_key              = "testing"
  secret_key              = "testing"
  skip_metadata_api_check = true
  max_retries             = 1

  endpoints {
    ec2  = var.endpoint
    eks  = var.endpoint
    iam  = var.endpoint
    kms  = var.endpoint
    logs = var.endpoint
    ssm  = var.endpoint
    sts  = var.endpoint
  }
}

resource "aws_vpc" "this" {
  cidr_block = "10.40.0.0/16"
}

resource "aws_subnet" "this" {
  count             = 2
  vpc_id            = aws_vpc.this.id
  cidr_block        = cidrsubnet(aws_vpc.this.cidr_block, 4, count.index)
  availability_zone = ["eu-west-1a", "eu-west-1b"][count.index]
}

module "this" {
  source = "./module"

  name               = "shop"
  kubernetes_version = "1.33"
  vpc_id             = aws_vpc.this.id
  subnet_ids         = aws_subnet.this[*].id
  service_ipv4_cidr  = "172.20.0.0/16"

  # The thumbprint would be fetched from the issuer's own host.
  include_oidc_root_ca_thumbprint = false
  dataplane_wait_duration         = "0s"

  eks_managed_node_groups = {
    for name in ["web", "batch"] : name => { use_latest_ami_release_version = false }
  }
}
