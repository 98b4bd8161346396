"""An OpenStack, a seed's API server and shoots, for the Infrastructure controller."""
