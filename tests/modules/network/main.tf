# A network with what makes the aws provider hard to host: sets of blocks, blocks written as attributes, default
# tags, unknowns inside sets, and a data source that waits for the apply.

variable "cidr" {
  type = string
}

variable "zones" {
  type = set(string)
}

variable "ports" {
  type = map(object({ port = number, from = optional(list(string), ["10.0.0.0/8"]) }))
}

resource "aws_vpc" "this" {
  cidr_block = var.cidr
  tags       = { Name = "network" }
}

resource "aws_internet_gateway" "this" {
  vpc_id = aws_vpc.this.id
}

resource "aws_subnet" "zone" {
  for_each          = { for index, zone in sort(var.zones) : zone => index }
  vpc_id            = aws_vpc.this.id
  availability_zone = each.key
  cidr_block        = cidrsubnet(var.cidr, 8, each.value)
}

resource "aws_route_table" "public" {
  vpc_id = aws_vpc.this.id

  route {
    cidr_block = "0.0.0.0/0"
    gateway_id = aws_internet_gateway.this.id
  }
}

resource "aws_route_table_association" "zone" {
  for_each       = aws_subnet.zone
  subnet_id      = each.value.id
  route_table_id = aws_route_table.public.id
}

resource "aws_security_group" "app" {
  name   = "app"
  vpc_id = aws_vpc.this.id
  egress = []

  dynamic "ingress" {
    for_each = var.ports
    content {
      description = ingress.key
      from_port   = ingress.value.port
      to_port     = ingress.value.port
      protocol    = "tcp"
      cidr_blocks = ingress.value.from
    }
  }

  lifecycle {
    ignore_changes = [tags["owner"]]
  }
}

data "aws_iam_policy_document" "inside" {
  statement {
    actions   = ["s3:GetObject"]
    resources = ["*"]

    condition {
      test     = "StringEquals"
      variable = "aws:SourceVpc"
      values   = [aws_vpc.this.id]
    }
  }
}

resource "aws_iam_policy" "inside" {
  name   = "inside"
  policy = data.aws_iam_policy_document.inside.json
}
