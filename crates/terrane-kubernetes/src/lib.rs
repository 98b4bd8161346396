//! Kubernetes objects as a terrane runtime, by server-side apply.
