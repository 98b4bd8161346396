//! A host for Terraform provider plugins, protocols 5 and 6.
