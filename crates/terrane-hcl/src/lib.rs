//! The Terraform language: parser, expressions, functions and modules.

mod files;
mod functions;

pub use files::{DiskFiles, FileKind, Files};
