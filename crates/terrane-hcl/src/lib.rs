//! The Terraform language: parser, expressions, functions and modules.
