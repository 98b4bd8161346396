# A replaced object that keeps its name cannot stay beside its successor. The plan says that it goes before what waits,
# and refuses if that is protected.
#> apply -> 0
#> plan -> 0
#> says An object is deleted before what depends on it
#> apply -> 1
#> says Instance cannot be destroyed
#> one
#> apply -> 0
#> two
#> OpenTofu finds no change
write() {
  cat >main.tf <<E
resource "local_file" "it" {
  filename = "it.txt"
  content  = "$1"
}
resource "terraform_data" "user" {
  count = length(local_file.it.content_md5) > 0 ? 1 : 0
  lifecycle { prevent_destroy = $2 }
}
E
}
write one false; init; up
write two false; t plan; says 'An object is deleted before what depends on it'
write two true; up; says 'Instance cannot be destroyed'; cat it.txt; echo
write two false; up; cat it.txt; echo; settled
