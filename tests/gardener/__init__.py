"""A seed and an OpenStack for the checks of the Infrastructure controller, and the scenarios that run on them."""
