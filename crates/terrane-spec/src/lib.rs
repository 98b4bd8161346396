//! Kusion Specs as terrane programs.
