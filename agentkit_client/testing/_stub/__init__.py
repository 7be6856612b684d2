"""A stand-in for Conductor's control plane, on a real socket."""
