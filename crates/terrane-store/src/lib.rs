//! Terraform's v4 state format and the stores that keep it.
