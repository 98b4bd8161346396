//! Values, tested from outside the crate. `terrane-hcl` compares their behaviour with a running OpenTofu.

mod conversion;
mod formats;
mod numbers;
mod properties;
