//! The Terraform language: parser, expressions, functions and modules.

pub mod eval;
mod files;
mod functions;
pub mod syntax;

pub use eval::{evaluate_expression, evaluate_with};
pub use files::{DiskFiles, FileKind, Files};
