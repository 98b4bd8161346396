"""A cluster, the operator as its Helm chart installs it, and Configurations."""
