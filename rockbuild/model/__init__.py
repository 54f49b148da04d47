"""What users write and what the engine reports: manifests, GPU targets, settings, errors and events."""
