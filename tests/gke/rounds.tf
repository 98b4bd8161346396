# A cluster, a definition in it, and an object of that kind. test_rounds.py applies it once.
terraform {
  required_providers {
    google     = { source = "hashicorp/google", version = "7.33.0" }
    kubernetes = { source = "hashicorp/kubernetes", version = "3.1.0" }
  }
}

variable "api" {
  description = "Base URL printed by gke_api.py."
  type        = string
}
variable "token" {
  description = "The stand-in takes any token, so this is the API server's."
  type        = string
  sensitive   = true
}
variable "description" { default = "demo" } # a change replaces the cluster

provider "google" {
  project                   = "demo-project"
  access_token              = var.token
  container_custom_endpoint = "${var.api}/container/v1/"
  compute_custom_endpoint   = "${var.api}/compute/v1/"
  poll_interval             = "100ms"
}

data "google_client_config" "me" {}

resource "google_container_cluster" "main" {
  name                = "main"
  location            = "us-central1-a"
  description         = var.description
  initial_node_count  = 1
  deletion_protection = false
}

provider "kubernetes" {
  host                   = "https://${google_container_cluster.main.endpoint}"
  cluster_ca_certificate = base64decode(google_container_cluster.main.master_auth[0].cluster_ca_certificate)
  token                  = data.google_client_config.me.access_token
}

resource "kubernetes_manifest" "definition" {
  manifest = {
    apiVersion = "apiextensions.k8s.io/v1"
    kind       = "CustomResourceDefinition"
    metadata   = { name = "widgets.example.com" }
    spec = {
      group = "example.com"
      scope = "Cluster"
      names = { plural = "widgets", kind = "Widget" }
      versions = [{
        name    = "v1"
        served  = true
        storage = true
        schema  = { openAPIV3Schema = { type = "object", properties = { size = { type = "integer" } } } }
      }]
    }
  }
}

resource "kubernetes_manifest" "widget" {
  manifest   = { apiVersion = "example.com/v1", kind = "Widget", metadata = { name = "first" }, size = 3 }
  depends_on = [kubernetes_manifest.definition]
}
