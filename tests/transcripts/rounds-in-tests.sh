# A run that applies goes through every round. One that plans does not take a part for the whole.
#> test -> 0
#> test -> 1
#> says Invalid count argument
cat >main.tf <<'E'
resource "terraform_data" "size" { input = 2 }
resource "terraform_data" "each" { count = terraform_data.size.output }
E
run() { printf 'run "it" {\n command = %s\n assert {\n condition = length(terraform_data.each) == 2\n error_message = "x"\n }\n}\n' "$1" >a.tftest.hcl; t test; }
run apply; run plan; says 'Invalid count argument'
