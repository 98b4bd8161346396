//! Installation of providers and modules, and the dependency lock file.
