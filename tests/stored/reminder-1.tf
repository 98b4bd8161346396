resource "terraform_data" "image" { input = 2 }
resource "terraform_data" "server" {
  count = terraform_data.image.output > 0 ? 1 : 0
  lifecycle { replace_triggered_by = [terraform_data.image] }
}
