# Spellings and layouts that the other files do not have.
variable   bare {
type="string"
default = "${"text"}"
}
variable "l" { type = list }
variable "m" {
  type = "map" # why
  validation { type = list }
}
locals {
a=-1
longer_name = 1- -2*-3 # one
größe    = !true&&!(false) // two
  commented /* three */ = 1 /* four */
}
locals {
  unwrap = "${ local.a }"
  kept = "${local.a}${local.b}"
  nested = "${upper("${local.a}-x")}"
  multi = "${
  local.a ?
  1 : 2
  }"
  call = "${merge(
  {a=1},
  {}
  )}"
  object = "${{a=1}}"
  inner = ["${local.a}", "%{if local.a}x%{else}${~local.b~}%{endif}", "${ {a=1}.a }-"]
  loops = [for k,v in [1,2]:v if v>0]
  groups = {for v in local.l:v.k=>v...}
  splat = local.l [*].a [0] . b
  functions = provider::time::now( [ ] ... )
  brackets = [{
  a = 1
  bb = [[
  2,
  ]]
  },{
  c = f(-1, 2 - 1)
  }]
  text = <<-EOT
      left   ${ local.a   } as
    it %{ for x in [1] ~} is %{ endfor }
    EOT
  after = 1
  piped = trimspace(<<EOT
x
EOT
  )


  /* a block
     comment */
  empty = { }
}
resource a b {}
