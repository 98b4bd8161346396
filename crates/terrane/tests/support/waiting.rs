//! A module whose apply waits.

/// Its provisioner waits until the file `go` exists.
pub(crate) const WAITING: &str = r#"
resource "terraform_data" "first" {
  provisioner "local-exec" { command = "printf 'wait%s\\n' ing; until [ -e go ]; do sleep 0.05; done" }
}
resource "terraform_data" "second" { input = terraform_data.first.id }
"#;
