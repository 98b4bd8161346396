context:
  AWS_REGION: eu-west-1
resources:
  - id: hashicorp:random:random_pet:name
    type: Terraform
    attributes: {length: 2}
    extensions:
      provider: registry.terraform.io/hashicorp/random/3.9.0
      resourceType: random_pet
  - id: hashicorp:null:null_resource:note
    type: Terraform
    dependsOn: [hashicorp:random:random_pet:name]
    attributes: {}
    extensions:
      provider: registry.terraform.io/hashicorp/null/3.3.0
      providerMeta: {}
      resourceType: null_resource
