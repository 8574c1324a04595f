"""The profile-HMM search app."""
