#!/bin/sh
# Generates the crates that are checked in. A test runs this too, and compares.
# Usage: generate.sh TERRANE [ROOT]    ROOT is the directory to write under, by default the current one.
set -eu
terrane=$1 root=${2:-.}

"$terrane" sdk generate google -version 7.33.0 -out "$root/crates/terrane-gke" -strip-prefix container_ \
  -only container_cluster -only container_node_pool -only container_engine_versions \
  -only container_registry_image -only container_registry_repository
"$terrane" sdk generate random -version 3.9.0 -out "$root/tests/sdk/generated-random" -only id -only integer -only password -only pet
