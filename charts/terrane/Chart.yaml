apiVersion: v2
name: terrane
description: An operator that runs Terraform modules and Kusion Specs
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
