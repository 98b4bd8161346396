//! terrane as a Kubernetes operator.
