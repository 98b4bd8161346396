"""Stand-ins for what the lab cannot install. The Rust tests start some of them too."""
