# A password that is made once, and kept in the Secret `example`. It needs no cloud.
apiVersion: terraform.core.oam.dev/v1beta2
kind: Configuration
metadata:
  name: example
spec:
  inlineCredentials: true
  interval: 1h
  variable:
    length: 24
  writeConnectionSecretToRef:
    name: example
  hcl: |
    variable "length" {
      type = number
    }

    resource "random_password" "this" {
      length = var.length
    }

    output "password" {
      value     = random_password.this.result
      sensitive = true
    }
