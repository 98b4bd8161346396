"""The published examples of the projects that terrane can replace. Each needs a checkout of its project."""
